package bus_test

import (
	"context"
	"fmt"
	"os"

	"github.com/drover/drover/bus"
	"github.com/drover/drover/schema"
)

func Example() {
	client, err := bus.Connect(bus.Options{URL: os.Getenv("DROVER_NATS")})
	if err != nil {
		panic(err)
	}
	defer client.Close()

	ctx := context.Background()
	sent, err := client.Send(ctx, "demo", &schema.Message{Settings: schema.Settings{Agent: "shell"}, Text: "echo $((6 * 7))"})
	if err != nil {
		panic(err)
	}
	ending, err := client.Ending(ctx, sent)
	fmt.Printf("%s %q %v\n", ending.Type, ending.Text, err)
	// Output: response.completed "42\n" <nil>
}

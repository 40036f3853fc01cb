// Command scripted-model serves the scripted model on loopback, for trying
// agents by hand. Package model describes its script language.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/drover/drover/testenv/model"
)

func main() {
	port := flag.Int("port", 0, "loopback port; 0 picks a free one")
	flag.Parse()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", *port))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("export ANTHROPIC_BASE_URL=http://%s ANTHROPIC_API_KEY=%s\n", listener.Addr(), model.Key)
	fmt.Printf("export OPENAI_BASE_URL=http://%s/v1 OPENAI_API_KEY=%s\n", listener.Addr(), model.Key)
	fmt.Printf("export GOOGLE_GEMINI_BASE_URL=http://%s GEMINI_API_KEY=%s\n", listener.Addr(), model.Key)
	log.Fatal(http.Serve(listener, model.New()))
}

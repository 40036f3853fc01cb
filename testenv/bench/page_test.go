package bench

import "fmt"

func publish(bool) error {
	fmt.Print("\n", table(rows))
	return nil
}

// Uses the etcd API as etcd's own Go packages do. tests/e2e/test_etcd_clients.py starts the servers.
//
//	compare MODEL SUBJECT [RELAY...]  the same random calls to two empty stores, which must agree
//	recipes ENDPOINT...               locks, elections and STM, while the caller kills a node
package main

import (
	"flag"
	"fmt"
	"os"
	"time"
)

var (
	seed  = flag.Int64("seed", 1, "fixes the calls of compare")
	steps = flag.Int("steps", 600, "the least number of steps in each part of compare")
)

// Generous, since a busy machine is no failure.
const patience = 60 * time.Second

func fail(format string, arguments ...any) {
	fmt.Printf("FAILED: "+format+"\n", arguments...)
	os.Exit(1)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// check panics, for the stack to say which call it was.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func main() {
	flag.Parse()
	switch arguments := flag.Args(); {
	case len(arguments) >= 3 && arguments[0] == "compare":
		compare(arguments[1], arguments[2], arguments[3:])
	case len(arguments) >= 2 && arguments[0] == "recipes":
		followRecipes(arguments[1:])
	default:
		fail("give `compare MODEL SUBJECT [RELAY...]` or `recipes ENDPOINT...`")
	}
}

// The etcd of go.mod as a program with etcd's own flags: the model for the differential test, and
// the rival in benchmarks.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() { etcdmain.Main(os.Args) }

// The client of tests/bench/watch. It is etcd's own, and does not know which server it has.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

const patience = 5 * time.Minute

var (
	writeTo     = flag.String("write-to", "", "the endpoint that takes the puts")
	watchAt     = flag.String("watch-at", "", "the endpoint that serves the watches")
	authority   = flag.String("ca", "", "turns TLS on")
	certificate = flag.String("cert", "", "the client's")
	key         = flag.String("key", "", "of that certificate")
	duration    = flag.Duration("duration", 5*time.Second, "of `latency`")
	writers     = flag.Int("writers", 1, "puts in flight, in `latency`")
	pause       = flag.Duration("pause", 0, "after each put of a writer, in `latency`")
	connections = flag.Int("connections", 12000, "of `crowd`")
)

func check(err error) {
	if err != nil {
		fail("%v", err)
	}
}

func fail(format string, arguments ...any) {
	fmt.Fprintf(os.Stderr, "watchbench: "+format+"\n", arguments...)
	os.Exit(2)
}

func report(figures map[string]float64) {
	check(json.NewEncoder(os.Stdout).Encode(figures))
}

func connect(endpoint string) *clientv3.Client {
	config := clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()}
	var err error
	if *authority != "" {
		files := transport.TLSInfo{TrustedCAFile: *authority, CertFile: *certificate, KeyFile: *key}
		config.TLS, err = files.ClientConfig()
		check(err)
	}
	client, err := clientv3.New(config)
	check(err)
	return client
}

func main() {
	flag.Parse()
	switch flag.Arg(0) {
	case "latency":
		measureLatency()
	case "crowd":
		runCrowd()
	default:
		fail("name `latency` or `crowd`, after the flags")
	}
}

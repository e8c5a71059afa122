// One `flotilla serve` process, across its restarts, and a connection to it.

package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	api "flotilla/v1"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
)

const clientPort, peerPort, httpPort = 9400, 9401, 9402

type node struct {
	name      string
	host      *host
	command   []string
	directory string
	logPath   string

	process *exec.Cmd // Nil while the node is meant to be down.
	ended   chan struct{}

	connection *grpc.ClientConn
	kv         api.KVClient
	log        api.LogClient
	admin      api.AdminClient
	speaksEtcd bool // Its clients do.
}

func (n *node) connect() (err error) {
	const pause = 100 * time.Millisecond
	n.connection, err = grpc.NewClient(fmt.Sprintf("passthrough:///%s:%d", n.host.address, clientPort),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pause, MaxDelay: pause, Multiplier: 1},
			MinConnectTimeout: patience,
		}))
	n.kv, n.log = api.NewKVClient(n.connection), api.NewLogClient(n.connection)
	n.admin = api.NewAdminClient(n.connection)
	return err
}

func (n *node) start() error {
	output, err := os.OpenFile(n.logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer output.Close()
	process, ended := n.host.command(n.command...), make(chan struct{})
	process.Stdout, process.Stderr = output, output
	if err := process.Start(); err != nil {
		return err
	}
	go func() {
		_ = process.Wait() // end() judges the exit.
		close(ended)
	}()
	n.process, n.ended = process, ended
	return nil
}

func (n *node) signal(signal syscall.Signal) error {
	if err := n.process.Process.Signal(signal); err != nil {
		return fmt.Errorf("%s cannot be signalled: %w", n.name, err)
	}
	return nil
}

// end fails unless the node was still running, and dies of SIGKILL or exits cleanly on SIGTERM.
func (n *node) end(signal syscall.Signal) error {
	process := n.process
	unsent := n.signal(signal)
	n.process = nil
	select {
	case <-n.ended:
	case <-time.After(patience):
		return firstError(process.Process.Kill(), fmt.Errorf("%s did not stop within %v", n.name, patience))
	}
	state := process.ProcessState
	killed := signal == syscall.SIGKILL && state.Sys().(syscall.WaitStatus).Signal() == signal
	if unsent != nil || !(killed || state.Success()) {
		return fmt.Errorf("%s ended with %v", n.name, state)
	}
	return nil
}

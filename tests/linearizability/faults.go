// The faults. Each is aimed at a group's leader, and must cost it the leadership.

package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

type fault struct {
	name   string
	strike func(c *cluster, leader *node) error
	heal   func(c *cluster, leader *node) error
}

var kill = fault{
	"kill -9",
	func(_ *cluster, n *node) error { return n.end(syscall.SIGKILL) },
	func(_ *cluster, n *node) error { return n.start() },
}

// The others come back first, so the group has only what its followers stored.
var killAll = fault{
	"kill -9 of all nodes",
	func(c *cluster, n *node) error {
		return firstError(endAll(c.nodes, syscall.SIGKILL), startAll(c.others(n)))
	},
	kill.heal,
}

// It comes back under a new id, with its usual command line, and must regain its votes.
var wipe = fault{
	"loss of the data directory",
	func(_ *cluster, n *node) error {
		return firstError(n.end(syscall.SIGKILL), os.RemoveAll(n.directory))
	},
	func(c *cluster, n *node) error { return firstError(n.start(), c.awaitVoters(n)) },
}

var pause = fault{
	"SIGSTOP",
	func(_ *cluster, n *node) error { return n.signal(syscall.SIGSTOP) },
	func(_ *cluster, n *node) error { return n.signal(syscall.SIGCONT) },
}

func partition(name string, directions ...string) fault {
	return fault{
		name,
		func(_ *cluster, n *node) error { return n.host.cut(directions...) },
		func(_ *cluster, n *node) error { return n.host.mend() },
	}
}

var (
	processFaults = []fault{kill, wipe, killAll, pause, pause}
	networkFaults = []fault{
		partition("full partition", incoming, outgoing),
		partition("partition of what it hears", incoming),
		partition("partition of what it says", outgoing),
	}
)

// withPartition adds the full partition, where there can be one.
func (t *trial) withPartition(faults ...fault) []fault {
	if t.noNamespaces != nil {
		fmt.Println("  without a partition:", t.noNamespaces)
		return faults
	}
	return append(faults, networkFaults[0])
}

// inflict lasts until the group has another leader, the other nodes have served every group, and
// then, after the healing, all nodes have.
func (f fault) inflict(t *trial, c *cluster, group string) error {
	linger := time.Duration(t.random.Intn(500)) * time.Millisecond
	leader, term, err := c.findLeader(group, c.nodes[0], nil, 0)
	if err != nil {
		return err
	}
	title, start := fmt.Sprintf("%s: %s, the leader of %s", f.name, leader.name, group), t.history.now()
	others := c.others(leader)
	var successor *node
	var newTerm uint64
	if err = f.strike(c, leader); err == nil {
		successor, newTerm, err = c.findLeader(group, others[0], leader, term)
	}
	if err == nil {
		err = c.awaitService(t.history, others)
		time.Sleep(linger)
		err = firstError(err, f.heal(c, leader))
	}
	end := t.history.now()
	t.history.faults = append(t.history.faults, span{title, start, end})
	if err == nil {
		err = c.awaitService(t.history, c.nodes)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	fmt.Printf("  %s in term %d, for %.1f s; %s led term %d\n",
		title, term, (end - start).Seconds(), successor.name, newTerm)
	return nil
}

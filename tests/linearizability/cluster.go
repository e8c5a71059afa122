// A cluster of real processes, and the groups that the clients use.

package main

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	api "flotilla/v1"
)

// The keyspace is cut so that each shard has two of the keys.
var (
	keys      = []string{"a1", "a2", "b1", "b2", "c1", "c2"}
	splitKeys = [][]byte{[]byte("b"), []byte("c")}
	logs      = []string{"log-of-three", logOfAll}
)

const logOfAll = "log-of-all"

type cluster struct {
	network *network
	nodes   []*node
	groups  []string // The shards and the logs.
	logs    []string
}

type layout struct {
	founders int
	joiners  int // They are not started.
	splitAt  [][]byte
	flags    []string
	etcd     bool // The clients use the etcd API, on one tenant and no logs.
}

// withCluster gives `use` a cluster that serves, and leaves no process or namespace behind.
func withCluster(t *trial, l layout, use func(*cluster) error) error {
	c := &cluster{network: &network{}}
	defer c.network.close()
	err := c.found(t, l)
	if err == nil {
		err = use(c)
	}
	signal := syscall.SIGTERM
	if err != nil {
		signal = syscall.SIGKILL
	}
	if ending := endAll(c.nodes, signal); err != nil && ending != nil {
		err = fmt.Errorf("%w; and %v", err, ending)
	} else {
		err = firstError(err, ending)
	}
	for _, n := range c.nodes {
		n.connection.Close()
	}
	return err
}

func endAll(nodes []*node, signal syscall.Signal) error {
	results := make(chan error)
	for _, n := range nodes {
		go func(n *node) {
			if n.process == nil {
				results <- nil
			} else {
				results <- n.end(signal)
			}
		}(n)
	}
	var err error
	for range nodes {
		err = firstError(err, <-results)
	}
	return err
}

func startAll(nodes []*node) (err error) {
	for _, n := range nodes {
		err = firstError(err, n.start())
	}
	return err
}

func (c *cluster) found(t *trial, l layout) error {
	secret, secretPath := make([]byte, 16), filepath.Join(t.directory, "secret")
	_, err := rand.Read(secret)
	err = firstError(err, os.WriteFile(secretPath, []byte(hex.EncodeToString(secret)), 0o600),
		c.network.open(l.founders+l.joiners, t.noNamespaces == nil))
	if err != nil {
		return err
	}
	var founders, peers []string
	for i, h := range c.network.hosts[:l.founders] {
		peers = append(peers, fmt.Sprintf("%s:%d", h.address, peerPort))
		founders = append(founders, fmt.Sprintf("n%d=%s", i+1, peers[i]))
	}
	for i, h := range c.network.hosts {
		name := fmt.Sprint("n", i+1)
		directory := filepath.Join(t.directory, name)
		n := &node{name: name, host: h, directory: directory, logPath: directory + ".log"}
		n.command = []string{
			*binary, "serve", "--name", name, "--data-dir", directory,
			"--insecure",
			"--listen", fmt.Sprintf("%s:%d", h.address, clientPort),
			"--secret-file", secretPath, "--loops", fmt.Sprint(1 + i%2),
			// So that restarts meet trimmed logs, and a replica that was away needs a snapshot.
			"--flush-interval", "500ms", "--log-slack", "4KiB",
		}
		if i < l.founders {
			n.command = append(n.command, "--founders", strings.Join(founders, ","))
		} else {
			n.command = append(n.command, "--join", strings.Join(peers, ","))
		}
		n.command = append(n.command, l.flags...)
		if err := n.connect(); err != nil {
			return err
		}
		n.speaksEtcd = l.etcd
		c.nodes = append(c.nodes, n)
	}
	if l.etcd {
		return firstError(startAll(c.nodes[:l.founders]), c.createTenant())
	}
	c.logs = logs
	return firstError(startAll(c.nodes[:l.founders]), c.createGroups(l))
}

// ask repeats a call until it succeeds.
func ask(what string, call func(context.Context) error) error {
	return waitUntil(what, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		return call(ctx)
	})
}

func (c *cluster) createGroups(l layout) error {
	admin := c.nodes[0].admin
	return ask("the groups to be made", func(ctx context.Context) error {
		_, err := admin.CreateKeyspace(ctx, &api.CreateKeyspaceRequest{Name: keyspace, SplitAt: l.splitAt})
		for i, replicas := range []int{3, l.founders} {
			if err == nil {
				_, err = admin.CreateGroup(ctx, &api.CreateGroupRequest{Name: logs[i], Replicas: uint32(replicas)})
			}
		}
		if err != nil {
			return err
		}
		reply, err := admin.GetKeyspace(ctx, &api.GetKeyspaceRequest{Name: keyspace})
		c.groups = append([]string{}, logs...)
		for _, shard := range reply.GetShards() {
			c.groups = append(c.groups, shard.Group.Name)
		}
		return err
	})
}

// All nodes share this machine's clock, so any drift above zero is true of them.
func (c *cluster) allowLeases() error {
	return ask("leases to be allowed", func(ctx context.Context) error {
		reply, err := c.nodes[0].admin.SetTiming(ctx, &api.SetTimingRequest{
			Target: &api.SetTimingRequest_Cluster{Cluster: true},
			Drift:  &api.SetTimingRequest_MaxDriftPpm{MaxDriftPpm: 1000},
		})
		if err == nil && !reply.Reached {
			return errors.New("some groups lack the timing")
		}
		return err
	})
}

// awaitVoters waits until each group has its full number of voters, and every replica answers.
func (c *cluster) awaitVoters(via *node) error {
	return ask("every group to be whole", func(ctx context.Context) error {
		for _, group := range append([]string{"catalog"}, c.groups...) {
			reply, err := via.admin.GetGroup(ctx, &api.GetGroupRequest{Name: group})
			if err != nil {
				return err
			}
			wanted := 3
			if group == "catalog" || group == logOfAll {
				wanted = len(c.nodes)
			}
			whole := len(reply.Group.Voters) >= wanted
			for _, replica := range reply.Replicas {
				whole = whole && replica.Reachable
			}
			if !whole {
				return fmt.Errorf("%s is not: %v", group, reply)
			}
		}
		return nil
	})
}

func (c *cluster) others(n *node) (others []*node) {
	for _, other := range c.nodes {
		if other != n {
			others = append(others, other)
		}
	}
	return others
}

// findLeader waits until `via` knows of a node other than `former` that leads in a later term.
func (c *cluster) findLeader(group string, via, former *node, formerTerm uint64) (leader *node, term uint64, err error) {
	err = ask("a new leader of "+group, func(ctx context.Context) error {
		reply, err := via.admin.GetGroup(ctx, &api.GetGroupRequest{Name: group})
		term = reply.GetGroup().GetTerm()
		for _, leader = range c.others(former) {
			if leader.name == reply.GetGroup().GetLeader() && term > formerTerm {
				return nil
			}
		}
		return firstError(err, errors.New("there is none"))
	})
	return leader, term, err
}

// One shard becomes many and then few, while three nodes become five and two are drained, and nodes
// are killed throughout.

package main

import (
	"context"
	"fmt"
	"syscall"
	"time"

	api "flotilla/v1"
)

const (
	manyShards   = 20
	fewShards    = 3
	joinerShards = 5 // The least that a new node must take.
	killInterval = 1500 * time.Millisecond
)

var reshapingLayout = layout{founders: 3, joiners: 2, flags: []string{
	"--split-size", "16KiB", "--split-delay", "200ms", "--merge-delay", "300ms",
	"--balance-interval", "100ms", "--balance-delay", "200ms",
}}

type reshaping struct {
	*trial
	cluster *cluster
	running []*node
	kills   int
}

// A census counts the keyspace's shards, and its replicas on each node.
type census struct {
	shards   int
	replicas map[string]int
}

func takeCensus(via *node) (census, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	reply, err := via.admin.GetKeyspace(ctx, &api.GetKeyspaceRequest{Name: keyspace, PageSize: 1000})
	counted := census{len(reply.GetShards()), map[string]int{}}
	for _, shard := range reply.GetShards() {
		for _, name := range append(shard.Group.Voters, shard.Group.Learners...) {
			counted.replicas[name]++
		}
	}
	return counted, err
}

func (r *reshaping) killOne() error {
	victim, start := r.running[r.random.Intn(len(r.running))], r.history.now()
	if err := victim.end(syscall.SIGKILL); err != nil {
		return err
	}
	time.Sleep(time.Duration(r.random.Intn(500)) * time.Millisecond)
	r.kills++
	r.history.faults = append(r.history.faults, span{"kill -9: " + victim.name, start, r.history.now()})
	if err := victim.start(); err != nil {
		return err
	}
	return r.cluster.awaitService(r.history, r.running)
}

// killUntil kills a node soon after `work` has begun, and then now and again until that has ended
// and the cluster has done its part.
func (r *reshaping) killUntil(what string, work func() error, reached func(census) bool) error {
	worked, started := make(chan error, 1), time.Now()
	go func() { worked <- work() }()
	time.Sleep(time.Duration(r.random.Intn(300)) * time.Millisecond)
	var nextKill time.Time
	for working := true; ; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(nextKill) {
			if err := r.killOne(); err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			nextKill = time.Now().Add(killInterval)
		}
		select {
		case err := <-worked:
			if working = false; err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
		default:
		}
		counted, err := takeCensus(r.running[0])
		if err == nil && !working && reached(counted) {
			fmt.Printf("  %s in %.1f s: %d shards, %v, %d kills so far\n",
				what, time.Since(started).Seconds(), counted.shards, counted.replicas, r.kills)
			return nil
		}
		if time.Since(started) > 2*patience {
			return firstError(err, fmt.Errorf("%s: stuck at %+v", what, counted))
		}
	}
}

func (r *reshaping) split() error {
	via := r.running[0]
	err := r.killUntil("split", func() error { return loadBallast(via) },
		func(c census) bool { return c.shards >= manyShards })
	if err != nil {
		return err
	}
	return checkBallast(via, ballastPerKey)
}

func (r *reshaping) grow() error {
	joiners := r.cluster.nodes[len(r.running):]
	r.running = r.cluster.nodes
	if err := startAll(joiners); err != nil {
		return err
	}
	return r.killUntil("grown", func() error { return nil }, func(c census) bool {
		return c.replicas[joiners[0].name] >= joinerShards && c.replicas[joiners[1].name] >= joinerShards
	})
}

func (r *reshaping) drain() error {
	order := r.random.Perm(reshapingLayout.founders)
	first, second := r.running[order[0]], r.running[order[1]]
	drain := func(n *node) error {
		return ask("the drain of "+n.name, func(ctx context.Context) error {
			_, err := n.admin.DrainNode(ctx, &api.DrainNodeRequest{Name: n.name})
			return err
		})
	}
	return r.killUntil("drained", func() error { return firstError(drain(first), drain(second)) },
		func(c census) bool { return c.replicas[first.name]+c.replicas[second.name] == 0 })
}

func (r *reshaping) merge() error {
	via := r.running[r.random.Intn(len(r.running))]
	err := r.killUntil("merged", func() error { return dropBallast(via) },
		func(c census) bool { return c.shards <= fewShards })
	if err != nil {
		return err
	}
	return checkBallast(via, keptPerKey)
}

func reshape(t *trial) error {
	return underLoad(t, reshapingLayout, func(c *cluster) error {
		r := &reshaping{trial: t, cluster: c, running: c.nodes[:reshapingLayout.founders]}
		for _, phase := range []func() error{r.split, r.grow, r.drain, r.merge} {
			if err := phase(); err != nil {
				return err
			}
		}
		return nil
	})
}

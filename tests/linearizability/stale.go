// Shows that the check can fail. One node is down during a write and then the only one up, so its
// stale read is certain to miss that write.

package main

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	api "flotilla/v1"
)

type probe struct{ write, read operation }

var (
	keyProbe = probe{operation{Kind: put, Object: keys[0]}, operation{Kind: get, Object: keys[0]}}
	logProbe = probe{operation{Kind: appendRecord, Object: logs[0]}, operation{Kind: readLog, Object: logs[0]}}
)

func rejectStaleRead(t *trial, p probe) error {
	return withCluster(t, layout{founders: 3, splitAt: splitKeys}, func(c *cluster) error {
		laggard := c.nodes[t.random.Intn(len(c.nodes))]
		others := c.others(laggard)
		writer := &client{id: 0, node: others[0], history: t.history}
		reader := &client{id: 1, node: laggard, history: t.history}
		insist := func(by *client, op operation) func() error {
			return func() error { _, err := by.insist(op); return err }
		}
		staleRead := p.read
		staleRead.Consistency = api.Consistency_CONSISTENCY_STALE

		for _, step := range []func() error{
			insist(writer, p.write),
			insist(reader, p.read),
			func() error { return laggard.end(syscall.SIGTERM) },
			insist(writer, p.write),
			insist(writer, p.read),
			func() error { return firstError(endAll(others, syscall.SIGKILL), laggard.start()) },
			// So far the history is linearizable, so what follows is the only cause of its rejection.
			func() error { return t.history.check(t.directory) },
			insist(reader, staleRead),
		} {
			if err := step(); err != nil {
				return err
			}
		}
		if reader.perform(p.read, 300*time.Millisecond).Outcome == answered {
			return errors.New("a node without a quorum answered a linearizable read")
		}
		if err := t.history.check(t.directory); !errors.Is(err, errNotLinearizable) {
			return fmt.Errorf("the stale read was not rejected; the check said: %v", err)
		}
		return nil
	})
}

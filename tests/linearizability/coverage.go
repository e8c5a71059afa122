// A history proves something about moves, snapshots and leases only if they took place.

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"

	api "flotilla/v1"
)

const minMoves, minSnapshots = 3, 3

func countSnapshots(c *cluster) (count int, err error) {
	for _, n := range c.nodes {
		log, unread := os.ReadFile(n.logPath)
		count, err = count+bytes.Count(log, []byte("installed a snapshot")), firstError(err, unread)
	}
	return count, err
}

// Only those since each replica last started.
func countLeaseReads(ctx context.Context, c *cluster) (count uint64, err error) {
	for _, group := range c.groups {
		reply, failure := c.nodes[0].admin.GetGroup(ctx, &api.GetGroupRequest{Name: group})
		for _, replica := range reply.GetReplicas() {
			count += replica.LeaseReadCount
		}
		err = firstError(err, failure)
	}
	return count, err
}

func awaitCoverage(c *cluster, m *mover) error {
	return ask("enough moves, snapshots and reads under a lease", func(ctx context.Context) error {
		moves := m.completed.Load()
		snapshots, unread := countSnapshots(c)
		leaseReads, unasked := countLeaseReads(ctx, c)
		counts := fmt.Sprintf("%d moves, %d snapshots, %d reads under a lease", moves, snapshots, leaseReads)
		// The etcd API cannot ask for a read under a lease.
		if moves < minMoves || snapshots < minSnapshots || (leaseReads < minAnswers && !c.nodes[0].speaksEtcd) {
			return firstError(unread, unasked, fmt.Errorf("there are only %s", counts))
		}
		fmt.Println(" ", counts)
		return nil
	})
}

// Keeps replicas moving between nodes, so that the faults meet changes of members and snapshots.

package main

import (
	"context"
	"fmt"
	"math/rand"
	"sync/atomic"
	"time"

	api "flotilla/v1"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const movePause = 400 * time.Millisecond

type mover struct {
	cluster *cluster
	random  *rand.Rand
	// The generation of each group's last move, until that is seen to be complete.
	underWay  map[string]uint64
	completed atomic.Int64
	stopped   atomic.Bool
	complaint chan error
}

func startMover(t *trial, c *cluster) *mover {
	m := &mover{
		cluster: c, random: rand.New(rand.NewSource(t.random.Int63())),
		underWay: map[string]uint64{}, complaint: make(chan error),
	}
	go func() {
		var complaint error
		for ; !m.stopped.Load(); time.Sleep(movePause) {
			// A move is rightly refused if a fault has just taken one of its nodes.
			err := m.move(c.groups[m.random.Intn(len(c.groups))], c.nodes[m.random.Intn(len(c.nodes))])
			if code := status.Code(err); err != nil && !excusable[code] && code != codes.FailedPrecondition {
				complaint = firstError(complaint, fmt.Errorf("a move: %w", err))
			}
		}
		m.complaint <- complaint
	}()
	return m
}

func (m *mover) stop() error {
	m.stopped.Store(true)
	return <-m.complaint
}

// move starts to move one voter, as often as not the leader, unless the group is changing already.
func (m *mover) move(name string, via *node) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	reply, err := via.admin.GetGroup(ctx, &api.GetGroupRequest{Name: name})
	group := reply.GetGroup()
	if err != nil || group.Plan != nil || group.Leader == "" || group.Generation < m.underWay[name] {
		return err
	}
	if m.underWay[name] != 0 {
		m.completed.Add(1)
		delete(m.underWay, name)
	}
	spares := m.findSpares(group)
	if len(spares) == 0 {
		return nil
	}
	move := &api.ReplicaMove{FromNode: group.Leader, ToNode: spares[m.random.Intn(len(spares))]}
	if m.random.Intn(4) > 0 {
		move.FromNode = group.Voters[m.random.Intn(len(group.Voters))]
	}
	planned, err := via.admin.ChangeMembers(ctx, &api.ChangeMembersRequest{
		Group: name, Change: &api.ChangeMembersRequest_Move{Move: move},
		ExpectedGeneration: group.Generation, NoWait: true,
	})
	if planned.GetChanged() {
		m.underWay[name] = planned.Group.Generation
	}
	return err
}

func (m *mover) findSpares(group *api.Group) (spares []string) {
	isVoter := map[string]bool{}
	for _, name := range group.Voters {
		isVoter[name] = true
	}
	for _, n := range m.cluster.nodes {
		if !isVoter[n.name] {
			spares = append(spares, n.name)
		}
	}
	return spares
}

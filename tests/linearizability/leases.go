// A leader is stalled for longer than two leases of the etcd API last. One is renewed through the
// other nodes and must live. The other is renewed only through the stalled node and must end, though
// not before the time that a confirmed renewal promised.

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"flotilla/v1/etcd"

	"google.golang.org/grpc/status"
)

const leaseSeconds = 3

type lease struct {
	id  int64
	key []byte

	stopped  chan struct{}
	renewals sync.WaitGroup

	mutex     sync.Mutex
	promised  time.Time // It may not end before this.
	denials   int       // Answers that it has ended.
	complaint error
}

// holdLease renews it through `via` until stop(), whether or not earlier renewals are answered.
func holdLease(key string, via *node) (*lease, error) {
	l := &lease{key: []byte(key), stopped: make(chan struct{})}
	err := ask("a key with a lease", func(ctx context.Context) error {
		l.promised = time.Now().Add(leaseSeconds * time.Second)
		granted, err := etcd.NewLeaseClient(via.connection).LeaseGrant(ctx, &etcd.LeaseGrantRequest{TTL: leaseSeconds})
		if l.id = granted.GetID(); err == nil {
			_, err = etcd.NewKVClient(via.connection).Put(ctx, &etcd.PutRequest{Key: l.key, Value: l.key, Lease: l.id})
		}
		return err
	})
	l.renewals.Add(1)
	go func() {
		defer l.renewals.Done()
		for {
			select {
			case <-l.stopped:
				return
			case <-time.After(200 * time.Millisecond):
				l.renewals.Add(1)
				go l.renew(via)
			}
		}
	}()
	return l, err
}

func (l *lease) renew(via *node) {
	defer l.renewals.Done()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	sent := time.Now()
	var reply *etcd.LeaseKeepAliveResponse
	stream, err := etcd.NewLeaseClient(via.connection).LeaseKeepAlive(ctx)
	if err == nil {
		_ = stream.Send(&etcd.LeaseKeepAliveRequest{ID: l.id}) // Recv tells why it failed.
		reply, err = stream.Recv()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	switch end := sent.Add(time.Duration(reply.GetTTL()) * time.Second); {
	case err != nil && !excusable[status.Code(err)]:
		l.complaint = firstError(l.complaint, err)
	case err == nil && reply.TTL == 0:
		l.denials++
	case err == nil && end.After(l.promised):
		l.promised = end
	}
}

// await repeats a look at what the renewals have brought.
func (l *lease) await(what string, holds func() bool) error {
	return waitUntil(what, func() error {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		if !holds() {
			return fmt.Errorf("%d renewals were denied", l.denials)
		}
		return nil
	})
}

// stop waits for the answers that are still due.
func (l *lease) stop() error {
	close(l.stopped)
	l.renewals.Wait()
	return l.complaint
}

func (l *lease) awaitKey(via *node, what string, judge func(isThere bool) error) error {
	return ask(what, func(ctx context.Context) error {
		reply, err := etcd.NewKVClient(via.connection).Range(ctx, &etcd.RangeRequest{Key: l.key})
		if err != nil {
			return err
		}
		return judge(len(reply.Kvs) > 0)
	})
}

func stallOnce(c *cluster, f fault) error {
	leader, _, err := c.findLeader(c.groups[0], c.nodes[0], nil, 0)
	if err != nil {
		return err
	}
	other := c.others(leader)[0]
	kept, keptErr := holdLease("kept through "+f.name, other)
	lost, lostErr := holdLease("lost through "+f.name, leader)
	struck := time.Now()
	var ended time.Time
	if err = firstError(keptErr, lostErr, f.strike(c, leader)); err == nil {
		err = lost.awaitKey(other, "a lease to end", func(isThere bool) error {
			if ended = time.Now(); isThere {
				return errors.New("its key is still there")
			}
			return nil
		})
		err = firstError(err, f.heal(c, leader))
	}
	if err == nil {
		err = lost.await("the former leader to deny a renewal", func() bool { return lost.denials > 0 })
	}
	isKept := false
	if err == nil {
		err = kept.awaitKey(leader, "the former leader to answer", func(isThere bool) error { isKept = isThere; return nil })
	}
	switch err = firstError(err, lost.stop(), kept.stop()); {
	case err != nil:
		return err
	case ended.Before(lost.promised):
		return fmt.Errorf("a lease ended %v before its confirmed time", lost.promised.Sub(ended))
	case !isKept || kept.denials > 0:
		return fmt.Errorf("a lease that was renewed throughout has ended; it was confirmed until %v after the strike",
			kept.promised.Sub(struck))
	}
	fmt.Printf("  %s of %s: one lease lived, and one ended after %.1f s\n", f.name, leader.name, ended.Sub(struck).Seconds())
	return nil
}

func stallLeaseholder(t *trial) error {
	return withCluster(t, layout{founders: 3, etcd: true, flags: []string{"--balance-interval", "0"}}, func(c *cluster) error {
		for _, f := range t.withPartition(pause) {
			if err := stallOnce(c, f); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		return nil
	})
}

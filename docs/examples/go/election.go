// The leader is whoever holds a key, which goes when its lease does.

package main

import (
	"context"
	"crypto/rand"
	"log"
	"time"

	api "election/flotilla/v1"

	"google.golang.org/grpc"
)

// Election is one candidate's part in the contest for a key of the keyspace `default`.
type Election struct {
	Conn *grpc.ClientConn
	Key  []byte
	Name string        // The key's value while this candidate leads.
	TTL  time.Duration // How long a leader that has died holds the others up.
}

// Lead waits for its turn, runs work, and resigns. The context of work ends before the lease can.
//
// A process can be paused between looking at its context and acting, so whatever work writes to
// must check the token, which is higher for each new leader. In Flotilla, Fence does that.
func (e *Election) Lead(ctx context.Context, work func(ctx context.Context, token uint64)) error {
	for {
		won, revision, err := e.try(ctx, work)
		if won || err != nil {
			return err
		}
		log.Print("waiting for the leader to go")
		if err := awaitDeletion(ctx, api.NewFeedClient(e.Conn), e.Key, revision); err != nil {
			return err
		}
	}
}

// Fence makes a transaction succeed only while the token's holder leads.
func (e *Election) Fence(token uint64) *api.Compare {
	return &api.Compare{Key: e.Key, Operand: &api.Compare_CreateRevision{CreateRevision: token}}
}

// try runs work if the key is free. If not, it returns a revision at which the key was held.
func (e *Election) try(ctx context.Context, work func(context.Context, uint64)) (bool, uint64, error) {
	kv := api.NewKVClient(e.Conn)
	requestID := make([]byte, 16)
	if _, err := rand.Read(requestID); err != nil {
		return false, 0, err
	}
	asked := time.Now()
	grant, err := kv.GrantLease(ctx,
		&api.GrantLeaseRequest{TtlMs: uint64(e.TTL.Milliseconds()), RequestId: requestID})
	if err != nil {
		return false, 0, err
	}
	lease := grant.Lease.Id
	defer e.revoke(lease)
	term, endTerm := context.WithCancel(ctx)
	defer endTerm()
	go e.keepAlive(term, endTerm, lease, asked)

	// If this is repeated, it finds the key under its own lease.
	put := &api.PutRequest{Key: e.Key, Value: []byte(e.Name), Lease: lease}
	get := &api.Operation{Kind: &api.Operation_Get{Get: &api.GetRequest{Key: e.Key}}}
	txn, err := kv.Txn(term, &api.TxnRequest{
		Compares:       []*api.Compare{{Key: e.Key, Operand: &api.Compare_Version{Version: 0}}},
		ThenOperations: []*api.Operation{{Kind: &api.Operation_Put{Put: put}}, get},
		ElseOperations: []*api.Operation{get},
	})
	if err != nil {
		return false, 0, err
	}
	holder := txn.Results[len(txn.Results)-1].GetGet().GetItem()
	if holder.GetLease() != lease {
		return false, txn.Revision, nil
	}
	work(term, holder.CreateRevision)
	return true, 0, nil
}

// keepAlive counts a lease's time from when it asked, less a tenth for clocks that drift.
func (e *Election) keepAlive(term context.Context, endTerm func(), lease uint64, asked time.Time) {
	defer endTerm()
	for {
		held, cancel := context.WithDeadline(term, asked.Add(e.TTL*9/10))
		sleep(held, time.Until(asked.Add(e.TTL/4)))
		asked = time.Now()
		_, err := api.NewKVClient(e.Conn).KeepLeaseAlive(held, &api.KeepLeaseAliveRequest{Id: lease})
		cancel()
		if err != nil {
			return
		}
	}
}

// revoke only saves the next leader a wait: the lease runs out in any case.
func (e *Election) revoke(lease uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), e.TTL)
	defer cancel()
	if _, err := api.NewKVClient(e.Conn).RevokeLease(ctx, &api.RevokeLeaseRequest{Id: lease}); err != nil {
		log.Printf("could not revoke the lease: %v", err)
	}
}

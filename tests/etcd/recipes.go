// clientv3 and its concurrency package, given every node. Once all recipes are under way it prints
// "under way". The caller then kills a node and writes a line, and all must get as far again.

package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	workersPerRecipe = 3
	roundsPerHalf    = 5 // Of each worker.
	accounts         = 4
	openingBalance   = 100
)

type kitchen struct {
	ctx       context.Context
	endpoints []string
	stopped   atomic.Bool
	workers   sync.WaitGroup
	rounds    []*atomic.Int64
}

func (k *kitchen) connect() *clientv3.Client {
	return must(clientv3.New(clientv3.Config{Endpoints: k.endpoints, Logger: zap.NewNop()}))
}

// isExcused says whether the death of a node explains the error.
func isExcused(err error) bool {
	if known, ok := err.(rpctypes.EtcdError); ok {
		return known.Code() == codes.Unavailable
	}
	return status.Code(err) == codes.Unavailable
}

// insist repeats what may be repeated.
func insist(attempt func() error) {
	err := attempt()
	for ; isExcused(err); err = attempt() {
		time.Sleep(20 * time.Millisecond)
	}
	check(err)
}

// start runs rounds on several clients, each with a session that must last to the end.
func (k *kitchen) start(round func(*concurrency.Session)) {
	for range workersPerRecipe {
		count, session := &atomic.Int64{}, must(concurrency.NewSession(k.connect()))
		k.rounds = append(k.rounds, count)
		k.workers.Go(func() {
			for ; !k.stopped.Load(); count.Add(1) {
				round(session)
				time.Sleep(10 * time.Millisecond)
			}
			if must(session.Client().KeepAliveOnce(k.ctx, session.Lease())).TTL <= 0 {
				fail("a session was lost")
			}
			check(session.Close())
		})
	}
}

func (k *kitchen) awaitRounds() {
	var goals []int64
	for _, count := range k.rounds {
		goals = append(goals, count.Load()+roundsPerHalf)
	}
	for i, count := range k.rounds {
		for ; count.Load() < goals[i]; time.Sleep(10 * time.Millisecond) {
			check(k.ctx.Err())
		}
	}
}

// A room has space for one. All clients are in this process, so it sees any two that overlap.
type room struct{ isTaken atomic.Bool }

func (r *room) occupy(name string, work func()) {
	if r.isTaken.Swap(true) {
		fail("two clients hold %s", name)
	}
	work()
	r.isTaken.Store(false)
}

func parse(value []byte) int { return must(strconv.Atoi(string(value))) }

// countUnderLock adds to a key by a plain read and a plain write, which only the lock makes safe.
func (k *kitchen) countUnderLock(client *clientv3.Client) (verify func()) {
	var critical room
	var total int
	must(client.Put(k.ctx, "counter", "0"))
	k.start(func(session *concurrency.Session) {
		mutex, client := concurrency.NewMutex(session, "lock"), session.Client()
		insist(func() error { return mutex.Lock(k.ctx) })
		critical.occupy("the lock", func() {
			var before *clientv3.GetResponse
			insist(func() (err error) { before, err = client.Get(k.ctx, "counter"); return err })
			if parse(before.Kvs[0].Value) != total {
				fail("the counter is %s after %d additions", before.Kvs[0].Value, total)
			}
			total++
			// The compare keeps an attempt that is late from undoing the next holder's write.
			insist(func() error {
				_, err := client.Txn(k.ctx).If(mutex.IsOwner()).Then(clientv3.OpPut("counter", fmt.Sprint(total))).Commit()
				return err
			})
		})
		insist(func() error { return mutex.Unlock(k.ctx) })
	})
	// clientv3 resumes this watch on another node if its own dies.
	watch := client.Watch(k.ctx, "counter", clientv3.WithRev(1))
	return func() {
		for seen := -1; seen < total; {
			reply, isOpen := <-watch
			if !isOpen || reply.Err() != nil {
				fail("the watch ended at %d of %d: %v", seen, total, reply.Err())
			}
			for _, event := range reply.Events {
				value := parse(event.Kv.Value)
				if value != seen && value != seen+1 { // A write may have been made twice.
					fail("the watch showed %d after %d", value, seen)
				}
				seen = value
			}
		}
	}
}

func (k *kitchen) takeTurnsToLead() {
	var office room
	k.start(func(session *concurrency.Session) {
		election, name := concurrency.NewElection(session, "election"), fmt.Sprint(session.Lease())
		insist(func() error { return election.Campaign(k.ctx, name) })
		office.occupy("the office", func() {
			insist(func() error { return election.Proclaim(k.ctx, name+" leads") })
			var leader *clientv3.GetResponse
			insist(func() (err error) { leader, err = election.Leader(k.ctx); return err })
			if string(leader.Kvs[0].Value) != name+" leads" {
				fail("%s has won, but the leader is %v", name, leader.Kvs[0])
			}
		})
		// Resign forgets its key even if it fails.
		key, revision := election.Key(), election.Rev()
		insist(func() error { return concurrency.ResumeElection(session, "election", key, revision).Resign(k.ctx) })
	})
}

// transferMoney keeps the sum of all accounts, which every snapshot must show.
func (k *kitchen) transferMoney(client *clientv3.Client) {
	name := func(number int) string { return fmt.Sprint("account/", number%accounts) }
	for number := range accounts {
		must(client.Put(k.ctx, name(number), fmt.Sprint(openingBalance)))
	}
	k.start(func(session *concurrency.Session) {
		from, amount := rand.Intn(accounts), 1+rand.Intn(9)
		to := from + 1 + rand.Intn(accounts-1)
		isolation := []concurrency.Isolation{
			concurrency.SerializableSnapshot, concurrency.Serializable, concurrency.RepeatableReads,
		}[rand.Intn(3)]
		insist(func() error {
			_, err := concurrency.NewSTM(session.Client(), func(stm concurrency.STM) error {
				stm.Put(name(from), fmt.Sprint(parse([]byte(stm.Get(name(from))))-amount))
				stm.Put(name(to), fmt.Sprint(parse([]byte(stm.Get(name(to))))+amount))
				return nil
			}, concurrency.WithAbortContext(k.ctx), concurrency.WithIsolation(isolation))
			return err
		})
		var all *clientv3.GetResponse
		insist(func() (err error) {
			all, err = session.Client().Get(k.ctx, "account/", clientv3.WithPrefix())
			return err
		})
		sum, versions := 0, int64(0)
		for _, account := range all.Kvs {
			sum, versions = sum+parse(account.Value), versions+account.Version
		}
		if sum != accounts*openingBalance || versions == accounts {
			fail("after a transfer the accounts are %v", all.Kvs)
		}
	})
}

func followRecipes(endpoints []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	defer cancel()
	k := &kitchen{ctx: ctx, endpoints: endpoints}
	client := k.connect()
	// From here on the client uses the addresses of the member list.
	check(client.Sync(ctx))
	if k.endpoints = client.Endpoints(); len(k.endpoints) != len(endpoints) {
		fail("the member list gives %v", k.endpoints)
	}
	verifyCounter := k.countUnderLock(client)
	k.takeTurnsToLead()
	k.transferMoney(client)

	k.awaitRounds()
	fmt.Println("under way")
	must(bufio.NewReader(os.Stdin).ReadString('\n'))
	k.awaitRounds()
	k.stopped.Store(true)
	k.workers.Wait()
	verifyCounter()
	fmt.Println("all recipes held")
}

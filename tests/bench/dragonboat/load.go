// The clients: one for each group that this node leads, with a pipeline of proposals.
package main

import (
	"crypto/rand"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lni/dragonboat/v4"
)

// Records are cut from so many random bytes, as in `flotilla bench`, so they do not compress.
const poolBytes = 16 << 20

var pool = make([]byte, 2*poolBytes) // A record may start anywhere in the first half.

func init() { rand.Read(pool) }

type load struct {
	RecordBytes   int     `json:"record_bytes"`
	Depth         int     `json:"depth"` // Proposals in flight in each group.
	WarmupSeconds float64 `json:"warmup_seconds"`
	Seconds       float64 `json:"seconds"`

	isOver atomic.Bool
}

type outcome struct {
	PerSecond    float64 `json:"per_second"`
	BusyCores    float64 `json:"busy_cores"`
	Failures     uint64  `json:"failures"`
	Acknowledged []tally `json:"acknowledged"` // By group, with the warm-up.
}

type client struct {
	acknowledged tally
	failures     uint64
	progress     atomic.Uint64
	_            [64]byte // Keeps the clients out of each other's cache lines.
}

type proposal struct {
	record  []byte
	request *dragonboat.RequestState
}

func forEachGroup(work func(group uint64)) {
	var running sync.WaitGroup
	for group := range *groupCount {
		running.Go(func() { work(group) })
	}
	running.Wait()
}

func (c *client) await(sent proposal) {
	result := <-sent.request.AppliedC()
	sent.request.Release()
	if result.Completed() {
		c.acknowledged.add(sent.record)
		c.progress.Store(c.acknowledged.Count)
	} else if !result.Dropped() { // That one is certainly not in the log.
		c.failures++
	}
}

func (c *client) propose(host *dragonboat.NodeHost, shard uint64, plan *load) {
	replica, err := host.GetNodeUser(shard)
	check(err)
	session := host.GetNoOPSession(shard)
	ring := make([]proposal, plan.Depth)
	for place := 0; !plan.isOver.Load(); place = (place + 1) % len(ring) {
		slot := &ring[place]
		if slot.request != nil {
			c.await(*slot)
		}
		slot.record = pool[mathrand.IntN(poolBytes):][:plan.RecordBytes]
		slot.request, err = replica.Propose(session, slot.record, patience)
		if dragonboat.IsTempError(err) {
			time.Sleep(time.Millisecond)
		} else {
			check(err)
		}
	}
	for _, sent := range ring {
		if sent.request != nil {
			c.await(sent)
		}
	}
}

func sumProgress(clients []client) (sum uint64) {
	for group := range clients {
		sum += clients[group].progress.Load()
	}
	return sum
}

func getCPUTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// run measures from the end of the warm-up to the last answer, as `flotilla bench` does.
func (plan *load) run(host *dragonboat.NodeHost) (result outcome) {
	clients := make([]client, *groupCount)
	var running sync.WaitGroup
	for group := range *groupCount {
		leader, _, _, err := host.GetLeaderID(group + 1)
		check(err)
		if leader == *self {
			running.Go(func() { clients[group].propose(host, group+1, plan) })
		}
	}

	time.Sleep(time.Duration(plan.WarmupSeconds * float64(time.Second)))
	before, cpuBefore, started := sumProgress(clients), getCPUTime(), time.Now()
	time.Sleep(time.Duration(plan.Seconds * float64(time.Second)))
	plan.isOver.Store(true)
	running.Wait()
	seconds := time.Since(started).Seconds()
	result.PerSecond = float64(sumProgress(clients)-before) / seconds
	result.BusyCores = (getCPUTime() - cpuBefore).Seconds() / seconds

	for group := range clients {
		result.Acknowledged = append(result.Acknowledged, clients[group].acknowledged)
		result.Failures += clients[group].failures
	}
	return result
}

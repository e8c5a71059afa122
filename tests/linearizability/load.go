// The cases with faults: clients on every node work throughout, and must have got work done.

package main

import (
	"fmt"
	"math/rand"
	"sync"
	"sync/atomic"
	"time"

	api "flotilla/v1"
)

const (
	// With three replicas a group, some calls reach a node that has none.
	nodeCount      = 5
	clientsPerNode = 3
	minAnswers     = 100 // Of each kind.
	tailRecords    = 4   // How far before the end that it knows a client starts to read.
)

func (c *cluster) listKinds() (all, reads []kind) {
	if len(c.logs) == 0 {
		return []kind{get, put, swap, swap}, []kind{get}
	}
	return []kind{get, put, swap, swap, appendRecord, readLog}, []kind{get, readLog}
}

// What any client saw last. It only steers the calls, so that a fair share of swaps succeed.
type hints struct {
	mutex  sync.Mutex
	values map[string]string
	ends   map[string]uint64
}

func (h *hints) choose(random *rand.Rand, kinds []kind) operation {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	op := operation{Kind: kinds[random.Intn(len(kinds))], Object: keys[random.Intn(len(keys))]}
	if op.Kind.isOnLog() {
		op.Object = logs[random.Intn(len(logs))]
	}
	if !op.Kind.isWrite() && random.Intn(2) == 0 {
		op.Consistency = api.Consistency_CONSISTENCY_LEASE
	}
	if op.Kind == swap && random.Intn(4) > 0 {
		op.Expected = h.values[op.Object]
	}
	if end := h.ends[op.Object]; op.Kind == readLog && end > tailRecords {
		op.From = end - tailRecords
	}
	return op
}

func (h *hints) learn(op operation) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	switch {
	case op.Outcome != answered || op.Kind == readLog:
	case op.Kind == appendRecord:
		h.ends[op.Object] = op.Offset + 1
	case op.Kind == put || op.Swapped:
		h.values[op.Object] = op.Value
	default:
		h.values[op.Object] = op.Found
	}
}

// startLoad returns the function that stops it. On each node one client only reads, so that a
// deposed leader is asked even while its writers are stuck.
func startLoad(t *trial, c *cluster) (stop func() error) {
	shared := &hints{values: map[string]string{}, ends: map[string]uint64{}}
	var stopped atomic.Bool
	complaints := make(chan error)
	count := clientsPerNode * len(c.nodes)
	allKinds, readKinds := c.listKinds()
	for id := 0; id < count; id++ {
		role, kinds := id%clientsPerNode, allKinds
		if role == 0 {
			kinds = readKinds
		}
		worker := &client{id: id, node: c.nodes[id/clientsPerNode], history: t.history, usesRequestIDs: role == 1}
		random := rand.New(rand.NewSource(t.random.Int63()))
		go func() {
			for !stopped.Load() {
				timeout := 100 * time.Millisecond << random.Intn(5)
				shared.learn(worker.perform(shared.choose(random, kinds), timeout))
				time.Sleep(time.Duration(random.Intn(20)) * time.Millisecond)
			}
			complaints <- worker.complaint
		}()
	}
	return func() (err error) {
		stopped.Store(true)
		for i := 0; i < count; i++ {
			err = firstError(err, <-complaints)
		}
		return err
	}
}

// awaitService waits until, from now, every object and each of the nodes has served a read and a
// write.
func (c *cluster) awaitService(h *history, nodes []*node) error {
	type service struct {
		by      string
		isWrite bool
	}
	wanted := append(append([]string{}, keys...), c.logs...)
	for _, n := range nodes {
		wanted = append(wanted, n.name)
	}
	since, first := h.now(), len(h.list())
	return waitUntil("service", func() error {
		served := map[service]bool{}
		for _, op := range h.list()[first:] {
			if op.Outcome == answered && op.Call > since {
				served[service{op.Object, op.Kind.isWrite()}] = true
				served[service{op.Node, op.Kind.isWrite()}] = true
			}
		}
		for _, name := range wanted {
			if !served[service{name, false}] || !served[service{name, true}] {
				return fmt.Errorf("%s has not served both a read and a write", name)
			}
		}
		return nil
	})
}

// tally counts the calls by how they ended, and fails if too few of some kind were answered.
func tally(h *history, kinds []kind) (map[string]int, error) {
	const failedSwap = "failed " + swap
	counts := map[string]int{}
	for _, op := range h.list() {
		switch {
		case op.Outcome == answered && op.Kind == swap && !op.Swapped:
			counts[string(failedSwap)]++
		case op.Outcome == answered:
			counts[string(op.Kind)]++
		case op.Kind.isWrite():
			counts[string(op.Outcome)+" write"]++
		}
	}
	for _, k := range append([]kind{failedSwap}, kinds...) {
		if counts[string(k)] < minAnswers {
			return counts, fmt.Errorf("there are only %v", counts)
		}
	}
	return counts, nil
}

// readEverything shows, through each node, what every write left behind.
func readEverything(t *trial, c *cluster) error {
	for i, n := range c.nodes {
		reader := &client{id: clientsPerNode*len(c.nodes) + i, node: n, history: t.history}
		for _, key := range keys {
			if _, err := reader.insist(operation{Kind: get, Object: key}); err != nil {
				return err
			}
		}
		for _, log := range c.logs {
			for from, more := uint64(0), true; more; {
				page, err := reader.insist(operation{Kind: readLog, Object: log, From: from})
				if err != nil {
					return err
				}
				from += uint64(len(page.Records))
				more = len(page.Records) > 0 && from < page.End
			}
		}
	}
	return nil
}

var (
	nativeLayout = layout{founders: nodeCount, splitAt: splitKeys}
	etcdLayout   = layout{founders: 4, etcd: true}
)

func endure(t *trial, l layout, faults []fault) error {
	return underLoad(t, l, func(c *cluster) error {
		mover := startMover(t, c)
		err := c.awaitService(t.history, c.nodes)
		for _, i := range t.random.Perm(len(faults)) {
			if err == nil {
				err = faults[i].inflict(t, c, c.groups[t.random.Intn(len(c.groups))])
			}
		}
		if err == nil {
			err = awaitCoverage(c, mover)
		}
		return firstError(mover.stop(), err)
	})
}

// underLoad has the clients work while `disturb` runs, and then checks their history.
func underLoad(t *trial, l layout, disturb func(*cluster) error) error {
	readWhole := false
	var kinds []kind
	err := withCluster(t, l, func(c *cluster) error {
		kinds, _ = c.listKinds()
		if err := c.allowLeases(); err != nil {
			return err
		}
		var watchers []*watcher
		if l.etcd {
			watchers = startWatchers(c)
			defer stopWatchers(watchers)
		}
		stop := startLoad(t, c)
		err := disturb(c)
		if err == nil {
			err = waitUntil("enough answers", func() error { _, err := tally(t.history, kinds); return err })
		}
		if err := firstError(stop(), err); err != nil {
			return err
		}
		err = readEverything(t, c)
		if readWhole = err == nil; readWhole && l.etcd {
			err = checkWatchers(watchers, t.history.list())
		}
		return err
	})
	if !readWhole {
		return err
	}
	counts, tooFew := tally(t.history, kinds)
	fmt.Println(" ", counts)
	if counts["unknown write"] == 0 {
		tooFew = fmt.Errorf("no fault met a write in progress")
	}
	return firstError(t.history.check(t.directory), err, tooFew)
}

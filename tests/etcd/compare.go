// The differential test: which steps a run takes, and what it must have met before it may end.

package main

import (
	"fmt"
	"math/rand"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

type run struct {
	random         *rand.Rand
	model, subject *server
	started        time.Time
	trace          []func() string
	reached        map[string]int

	// What steers the choice of requests.
	revision, compacted int64
	overlaps            []int64 // Revisions that may have changed a key twice.
	leases              []int64
	watches             *watchPair // Nil while no stream is open.
	caller              string
	useRelays           bool
	hasNoPassword       map[string]bool
	isAuthOn            bool
}

type step struct {
	weight int
	take   func(*run)
}

var dataSteps = []step{
	{20, func(r *run) { r.put(r.makePut()) }},
	{20, func(r *run) { r.get(r.makeRange()) }},
	{5, func(r *run) { r.delete(r.makeDelete()) }},
	{25, (*run).tryTxn},
	{2, func(r *run) { r.txn(&pb.TxnRequest{Success: []*pb.RequestOp{putOp(r.makePut())}}) }},
	{2, (*run).tryMalformed},
	{1, (*run).tryLongTxn},
	{3, (*run).compact},
	{4, (*run).grantLease},
	{2, (*run).revokeLease},
	{2, (*run).renewLeases},
	{4, (*run).inspectLeases},
	{4, (*run).createWatches},
	{1, (*run).cancelWatches},
	{1, (*run).askForProgress},
}

func compare(model, subject string, relays []string) {
	r := &run{
		random: rand.New(rand.NewSource(*seed)), started: time.Now(), reached: map[string]int{},
		model: connect("etcd", model), subject: connect("ours", subject, relays...),
		revision: 1, useRelays: true, hasNoPassword: map[string]bool{},
	}
	r.walk(slices.Concat(keyOutcomes, leaseOutcomes, watchOutcomes), func() { r.takeOneOf(dataSteps) })
	r.tryManyKeys()
	r.tryLargeValues()
	// A node may learn of a change of rights a moment after another has answered it.
	r.useRelays = false
	r.setUpAuth()
	r.walk(authOutcomes, r.takeStepAsSomeone)
	r.closeWatches()
	fmt.Printf("seed %d: %d requests agreed, with %d kinds of outcome, in %.0f s\n",
		*seed, len(r.trace), len(r.reached), time.Since(r.started).Seconds())
}

func (r *run) walk(outcomes []string, takeStep func()) {
	for count := 0; count < *steps || len(r.findMissing(outcomes)) > 0; count++ {
		if count > *steps+50_000 {
			r.fail("it never met %q", r.findMissing(outcomes))
		}
		takeStep()
	}
}

func (r *run) findMissing(outcomes []string) []string {
	return slices.DeleteFunc(slices.Clone(outcomes), func(name string) bool { return r.reached[name] > 0 })
}

func (r *run) reachIf(condition bool, outcome string) {
	if condition {
		r.reached[outcome]++
	}
}

func (r *run) require(outcomes ...string) {
	if missing := r.findMissing(outcomes); len(missing) > 0 {
		r.fail("it never met %q", missing)
	}
}

func (r *run) takeOneOf(choices []step) {
	total := 0
	for _, choice := range choices {
		total += choice.weight
	}
	left := r.random.Intn(total)
	for _, choice := range choices {
		if left -= choice.weight; left < 0 {
			choice.take(r)
			return
		}
	}
}

func (r *run) oneIn(count int) bool { return r.random.Intn(count) == 0 }

func pick[T any](r *run, choices ...T) T { return choices[r.random.Intn(len(choices))] }

func (r *run) note(format string, arguments ...any) {
	r.trace = append(r.trace, func() string { return fmt.Sprintf(format, arguments...) })
}

func (r *run) fail(format string, arguments ...any) {
	for i := max(0, len(r.trace)-12); i < len(r.trace); i++ {
		fmt.Printf("%5d %.700s\n", i, r.trace[i]())
	}
	fail("seed %d, at revision %d, compacted at %d: %s",
		*seed, r.revision, r.compacted, fmt.Sprintf(format, arguments...))
}

// agree fails unless the texts are equal, and shows them from shortly before they part.
func (r *run) agree(what, model, subject string) {
	if model == subject {
		return
	}
	common := 0
	for common < min(len(model), len(subject)) && model[common] == subject[common] {
		common++
	}
	from := max(0, common-400)
	r.fail("%s differ at byte %d\n  etcd: %.900s\n  ours: %.900s", what, common, model[from:], subject[from:])
}

// Records histories of concurrent calls to real nodes under faults, and has Porcupine check them.
// The seed fixes the choice of faults and calls, though not their timing.
package main

import (
	"errors"
	"flag"
	"fmt"
	"math/rand"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	binary = flag.String("binary", "build/flotilla", "the server")
	keep   = flag.String("keep", os.TempDir(), "where a failed case leaves its evidence")
	seed   = flag.Int64("seed", 1, "the first seed")
	budget = flag.Duration("budget", 0, "go on to further seeds for this long")
	only   = flag.String("only", "", "run only the cases whose names hold this")
)

// A trial is one run of one case.
type trial struct {
	directory string
	random    *rand.Rand
	history   *history
	// Why there are no network namespaces, or nil if this process is in one of its own.
	noNamespaces error
}

type skipped struct{ error }

var cases = []struct {
	name string
	run  func(*trial) error
}{
	{"stale-key-read-is-rejected", func(t *trial) error { return rejectStaleRead(t, keyProbe) }},
	{"stale-log-read-is-rejected", func(t *trial) error { return rejectStaleRead(t, logProbe) }},
	{"kills-wipes-and-pauses", func(t *trial) error { return endure(t, nativeLayout, processFaults) }},
	{"splits-growth-drains-and-merges", reshape},
	{"partitions", func(t *trial) error {
		if t.noNamespaces != nil {
			return skipped{t.noNamespaces}
		}
		return endure(t, nativeLayout, networkFaults)
	}},
	{"etcd-revisions-and-watches", func(t *trial) error {
		return endure(t, etcdLayout, t.withPartition(kill, killAll, pause))
	}},
	{"etcd-leases-of-a-stalled-leader", stallLeaseholder},
}

func runCase(name string, run func(*trial) error, seed int64, noNamespaces error) error {
	if err := os.MkdirAll(*keep, 0o755); err != nil {
		return err
	}
	directory, err := os.MkdirTemp(*keep, fmt.Sprintf("%s-seed-%d-", name, seed))
	if err != nil {
		return err
	}
	t := &trial{directory, rand.New(rand.NewSource(seed)), newHistory(), noNamespaces}
	err = run(t)
	if err == nil || errors.As(err, &skipped{}) {
		return firstError(err, os.RemoveAll(directory))
	}
	if err := t.history.save(filepath.Join(directory, "history.jsonl")); err != nil {
		fmt.Println("cannot save the history:", err)
	}
	return fmt.Errorf("%w\n  the history and the nodes' logs are in %s", err, directory)
}

func main() {
	flag.Parse()
	noNamespaces := enterOwnNamespace()

	var passes, failures, skips int
	end := time.Now().Add(*budget)
	for next := *seed; next == *seed || (failures == 0 && time.Now().Before(end)); next++ {
		for _, c := range cases {
			if !strings.Contains(c.name, *only) {
				continue
			}
			started := time.Now()
			err := runCase(c.name, c.run, next, noNamespaces)
			title := fmt.Sprintf("%s, seed %d (%.0f s)", c.name, next, time.Since(started).Seconds())
			switch {
			case err == nil:
				passes++
				fmt.Println("ok", title)
			case errors.As(err, &skipped{}):
				skips++
				fmt.Printf("SKIPPED %s: %v\n", title, err)
			default:
				failures++
				fmt.Printf("FAILED %s: %v\n", title, err)
			}
		}
	}
	fmt.Printf("linearizability: %d passed, %d failed, %d skipped\n", passes, failures, skips)
	if failures > 0 {
		os.Exit(1)
	}
}

func firstError(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Generous, since a busy machine is no failure.
const patience = 60 * time.Second

// waitUntil repeats an attempt until it returns nil.
func waitUntil(what string, attempt func() error) error {
	for end := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return nil
		}
		if time.Now().After(end) {
			return fmt.Errorf("waited %v for %s: %w", patience, what, err)
		}
	}
}

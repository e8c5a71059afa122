// What clients asked, what they were told, and when.

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"sync"
	"time"

	api "flotilla/v1"
)

type kind string

const (
	get          kind = "get"
	put          kind = "put"
	swap         kind = "compare-and-swap"
	appendRecord kind = "append"
	readLog      kind = "read"
)

func (k kind) isWrite() bool { return k != get && k != readLog }
func (k kind) isOnLog() bool { return k == appendRecord || k == readLog }

type outcome string

const (
	answered outcome = "answered"
	refused  outcome = "refused" // Certainly took no effect.
	unknown  outcome = "unknown" // May take effect at any time after the call, or never.
)

// An operation is one call. No two write the same value, and "" stands for a missing key.
type operation struct {
	Client   int
	Node     string
	Kind     kind
	Object   string // A key or a log group.
	Value    string `json:",omitempty"`
	Expected string `json:",omitempty"` // By a compare-and-swap.
	From     uint64 `json:",omitempty"` // The first offset that a read asks for.
	// Of a read.
	Consistency api.Consistency `json:",omitempty"`

	Call, Return time.Duration
	Outcome      outcome
	Error        string `json:",omitempty"`

	Found   string   `json:",omitempty"` // What the key held just before the operation.
	Swapped bool     `json:",omitempty"`
	Offset  uint64   `json:",omitempty"` // Of an appended record.
	Records []string `json:",omitempty"`
	End     uint64   `json:",omitempty"` // The log's length, as a read saw it.
	// In the header of an answer of the etcd API.
	Revision int64 `json:",omitempty"`
}

// A span is the time for which a fault lasted.
type span struct {
	Fault      string
	Start, End time.Duration
}

type history struct {
	start  time.Time
	faults []span

	mutex      sync.Mutex
	operations []operation
}

func newHistory() *history { return &history{start: time.Now()} }

// All clients are in this process, so they share its monotonic clock.
func (h *history) now() time.Duration { return time.Since(h.start) }

func (h *history) add(op operation) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.operations = append(h.operations, op)
}

// list returns the operations that have ended so far.
func (h *history) list() []operation {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return h.operations
}

func (h *history) save(path string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, fault := range h.faults {
		if err := encoder.Encode(fault); err != nil {
			return err
		}
	}
	for _, op := range h.list() {
		if err := encoder.Encode(op); err != nil {
			return err
		}
	}
	return os.WriteFile(path, text.Bytes(), 0o644)
}

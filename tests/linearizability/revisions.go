// Holds the revisions in the etcd API's answers against the events of a watch. Porcupine looks at
// one key at a time; this shows one order of all calls.

package main

import (
	"errors"
	"fmt"
	"sort"
)

const firstRevision = 1 // Of an empty store.

var errWrongRevision = errors.New("revisions and events disagree")

// A change is the event of one revision. Lists of them start after firstRevision, and have no gaps.
type change struct{ key, value, previous string }

func (op operation) madeRevision() bool { return op.Kind == put || op.Swapped }

// findValueAt gives what a key held at a revision.
func findValueAt(changes []change, key string, revision int64) string {
	for i := revision - firstRevision - 1; i >= 0; i-- {
		if changes[i].key == key {
			return changes[i].value
		}
	}
	return ""
}

// checkEvents fails unless each comes of its own write, and names the value before it.
func checkEvents(changes []change, operations []operation) error {
	unused := map[string]operation{}
	for _, op := range operations {
		if op.Kind.isWrite() && (op.Outcome == unknown || (op.Outcome == answered && op.madeRevision())) {
			unused[op.Value] = op
		}
	}
	for i, c := range changes {
		before := findValueAt(changes, c.key, firstRevision+int64(i))
		op := unused[c.value]
		if op.Object != c.key || c.previous != before || (op.Kind == swap && op.Expected != before) {
			return fmt.Errorf("%w: revision %d is %+v, after %q, by %+v", errWrongRevision, firstRevision+i+1, c, before, op)
		}
		delete(unused, c.value)
	}
	return nil
}

// checkRevisions needs the changes up to the last revision of an answer.
func checkRevisions(changes []change, operations []operation) error {
	var byCall []operation
	for _, op := range operations {
		if op.Outcome == answered {
			byCall = append(byCall, op)
		}
	}
	byReturn := append([]operation{}, byCall...)
	sort.Slice(byCall, func(i, j int) bool { return byCall[i].Call < byCall[j].Call })
	sort.Slice(byReturn, func(i, j int) bool { return byReturn[i].Return < byReturn[j].Return })

	known := int64(firstRevision) // The greatest revision that was told before the call.
	for _, op := range byCall {
		for ; byReturn[0].Return < op.Call; byReturn = byReturn[1:] {
			if byReturn[0].Revision > known {
				known = byReturn[0].Revision
			}
		}
		met := op.Revision
		if op.madeRevision() {
			met--
		}
		switch {
		case met < known:
			return fmt.Errorf("%w: %+v began after revision %d", errWrongRevision, op, known)
		case op.Found != findValueAt(changes, op.Object, met):
			return fmt.Errorf("%w: %+v did not find the value of revision %d", errWrongRevision, op, met)
		case op.madeRevision() && changes[met-firstRevision].value != op.Value:
			return fmt.Errorf("%w: the revision of %+v is %+v", errWrongRevision, op, changes[met-firstRevision])
		}
	}
	return checkEvents(changes, operations)
}

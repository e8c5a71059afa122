// Shows the checker's verdicts on small histories, above all with unknown outcomes.

package main

import (
	"errors"
	"testing"
	"time"
)

func wrote(value, found string, result outcome) operation {
	return operation{Kind: put, Value: value, Found: found, Outcome: result}
}

func got(found string) operation { return operation{Kind: get, Found: found, Outcome: answered} }

func appended(value string, offset uint64, result outcome) operation {
	return operation{Kind: appendRecord, Value: value, Offset: offset, Outcome: result}
}

func read(records ...string) operation {
	return operation{Kind: readLog, Records: records, End: uint64(len(records)), Outcome: answered}
}

func TestVerdicts(t *testing.T) {
	a, maybeB := wrote("a", "", answered), wrote("b", "", unknown)
	for _, c := range []struct {
		name       string
		verdict    error
		operations []operation
	}{
		{"unknown put never happens", nil, []operation{a, maybeB, got("a")}},
		{"unknown put happens late", nil, []operation{a, maybeB, got("a"), got("b")}},
		{"unknown put is undone", errNotLinearizable, []operation{a, maybeB, got("b"), got("a")}},
		{"unknown put is seen early", errNotLinearizable, []operation{a, got("b"), maybeB}},
		{"unknown put happens twice", errNotLinearizable,
			[]operation{maybeB, wrote("c", "b", answered), got("b")}},
		{"refused put appears", errNotLinearizable, []operation{wrote("b", "", refused), got("b")}},
		{"put is lost", errNotLinearizable, []operation{a, wrote("c", "", answered)}},
		{"swap ignores its comparison", errNotLinearizable, []operation{
			a, {Kind: swap, Expected: "x", Value: "b", Found: "a", Swapped: true, Outcome: answered}}},
		{"unknown swap ignores its comparison", errNotLinearizable, []operation{
			a, {Kind: swap, Expected: "x", Value: "b", Outcome: unknown}, got("b")}},
		{"unknown append happens late", nil,
			[]operation{appended("a", 0, unknown), appended("b", 0, answered), read("b", "a")}},
		{"unknown append happens twice", errNotLinearizable,
			[]operation{appended("a", 0, unknown), read("a", "a")}},
		{"refused append appears", errNotLinearizable, []operation{appended("a", 0, refused), read("a")}},
		{"record is replaced", errNotLinearizable,
			[]operation{appended("a", 0, answered), appended("b", 0, unknown), read("b")}},
		{"offsets have a gap", errNotLinearizable,
			[]operation{appended("a", 0, answered), appended("b", 2, answered)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := newHistory()
			for i, op := range c.operations {
				op.Object, op.Call, op.Return = "object", time.Duration(2*i), time.Duration(2*i+1)
				h.add(op)
			}
			if err := h.check(t.TempDir()); !errors.Is(err, c.verdict) {
				t.Errorf("got %v, and wanted %v", err, c.verdict)
			}
		})
	}
}

func TestRevisions(t *testing.T) {
	at := func(revision int64, key string, op operation) operation {
		op.Revision, op.Object = revision, key
		return op
	}
	a, b := at(2, "x", wrote("a", "", answered)), at(3, "y", wrote("b", "", answered))
	both := []change{{"x", "a", ""}, {"y", "b", ""}}
	for _, c := range []struct {
		name       string
		verdict    error
		changes    []change
		operations []operation
	}{
		{"all agree", nil, both, []operation{a, b, at(3, "x", got("a"))}},
		{"unknown put has an event", nil, both, []operation{a, at(0, "y", wrote("b", "", unknown))}},
		{"refused put has an event", errWrongRevision, both, []operation{a, at(0, "y", wrote("b", "", refused))}},
		{"revision goes back on another key", errWrongRevision, both, []operation{a, b, at(2, "x", got("a"))}},
		{"read is not of its revision", errWrongRevision, both, []operation{a, b, at(3, "x", got(""))}},
		{"events are swapped", errWrongRevision, []change{both[1], both[0]}, []operation{a, b}},
		{"put has two events", errWrongRevision, []change{both[0], {"x", "a", "a"}}, []operation{a}},
		{"former value is wrong", errWrongRevision, []change{both[0], {"y", "b", "a"}}, []operation{a, b}},
	} {
		t.Run(c.name, func(t *testing.T) {
			for i := range c.operations {
				c.operations[i].Call, c.operations[i].Return = time.Duration(2*i), time.Duration(2*i+1)
			}
			if err := checkRevisions(c.changes, c.operations); !errors.Is(err, c.verdict) {
				t.Errorf("got %v, and wanted %v", err, c.verdict)
			}
		})
	}
}

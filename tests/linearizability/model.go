// How one key and one log behave when calls come one at a time.

package main

import (
	"fmt"

	"github.com/anishathalye/porcupine"
)

var keyModel = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		value, op := state.(string), input.(operation)
		matches := value == op.Expected
		if op.Outcome == answered && (op.Found != value || (op.Kind == swap && op.Swapped != matches)) {
			return false, value
		}
		if op.Kind == put || (op.Kind == swap && matches) {
			return true, op.Value
		}
		return true, value
	},
	DescribeOperation: describe,
}

// A logState is its last record and the state before that. The empty log has length 0.
type logState struct {
	length uint64
	last   string
	before *logState
}

func (s *logState) equals(other *logState) bool {
	for s != other && s.length == other.length && s.last == other.last {
		s, other = s.before, other.before
	}
	return s == other
}

// gives says whether a read could get its page, which may stop short but not be empty for nothing.
func (s *logState) gives(read operation) bool {
	if read.End != s.length || len(read.Records) == 0 {
		return read.End == s.length && read.From >= s.length
	}
	end := read.From + uint64(len(read.Records))
	if end > s.length {
		return false
	}
	for ; s.length > read.From; s = s.before {
		if s.length <= end && s.last != read.Records[s.length-1-read.From] {
			return false
		}
	}
	return true
}

var logModel = porcupine.Model{
	Init: func() any { return &logState{} },
	Step: func(state, input, _ any) (bool, any) {
		log, op := state.(*logState), input.(operation)
		if op.Kind == readLog {
			return log.gives(op), log
		}
		return op.Offset == log.length, &logState{log.length + 1, op.Value, log}
	},
	Equal:             func(a, b any) bool { return a.(*logState).equals(b.(*logState)) },
	DescribeOperation: describe,
	DescribeState: func(state any) string {
		return fmt.Sprintf("%d records, the last %q", state.(*logState).length, state.(*logState).last)
	},
}

func describe(input, _ any) string {
	op := input.(operation)
	call, answer := fmt.Sprintf("%q", op.Value), fmt.Sprintf("found %q", op.Found)
	switch op.Kind {
	case get:
		call = ""
	case swap:
		call = fmt.Sprintf("%q, %q", op.Expected, op.Value)
		answer += fmt.Sprint(", swapped ", op.Swapped)
	case appendRecord:
		answer = fmt.Sprint("at ", op.Offset)
	case readLog:
		call, answer = fmt.Sprint("from ", op.From), fmt.Sprintf("%q of %d", op.Records, op.End)
	}
	if op.Outcome != answered {
		answer = string(op.Outcome)
	}
	return fmt.Sprintf("%s: %s(%s) %s", op.Node, op.Kind, call, answer)
}

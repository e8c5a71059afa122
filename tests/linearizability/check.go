// Gives each object's operations to Porcupine.

package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"sort"
	"time"

	"github.com/anishathalye/porcupine"
)

var errNotLinearizable = errors.New("not linearizable")

// findSightings maps each value that some answer shows to its offset, if it is a record.
func findSightings(operations []operation) map[string]uint64 {
	sightings := map[string]uint64{}
	for _, op := range operations {
		if op.Found != "" {
			sightings[op.Found] = 0
		}
		for i, record := range op.Records {
			sightings[record] = op.From + uint64(i)
		}
	}
	return sightings
}

// prepare turns one object's operations into Porcupine's. A write of unknown outcome never returns,
// so it may take effect at any later time.
//
// Each such write would double the search, so two choices are made for the checker: one that nobody
// saw comes after everything else, where it need not be listed, and a record that was read is where
// it was read. Taking choices away cannot make a wrong history pass. Nor does it fail a right one,
// as every answer on a key shows the value before it, and every log is read whole at the end.
func prepare(operations []operation) []porcupine.Operation {
	var never time.Duration
	for _, op := range operations {
		if op.Return >= never {
			never = op.Return + 1
		}
	}
	sightings := findSightings(operations)
	var prepared []porcupine.Operation
	for _, op := range operations {
		offset, seen := sightings[op.Value]
		if op.Outcome == unknown && seen {
			op.Return, op.Offset = never, offset
		} else if op.Outcome != answered {
			continue
		}
		prepared = append(prepared, porcupine.Operation{
			ClientId: op.Client, Input: op, Call: int64(op.Call), Return: int64(op.Return),
		})
	}
	return prepared
}

func checkObject(operations []operation, faults []span, picture string) error {
	model := keyModel
	if operations[0].Kind.isOnLog() {
		model = logModel
	}
	result, info := porcupine.CheckOperationsVerbose(model, prepare(operations), patience)
	if result == porcupine.Ok {
		return nil
	}
	for _, fault := range faults {
		info.AddAnnotations([]porcupine.Annotation{{
			Tag: "faults", Start: int64(fault.Start), End: int64(fault.End), Description: fault.Fault,
		}})
	}
	if err := porcupine.VisualizePath(model, info, picture); err != nil {
		return fmt.Errorf("the verdict is %s, and it cannot be drawn: %w", result, err)
	}
	if result == porcupine.Unknown {
		return fmt.Errorf("no verdict within %v: see %s", patience, picture)
	}
	return fmt.Errorf("%w: see %s", errNotLinearizable, picture)
}

// check fails at the first object that is not shown to be linearizable, and draws its history.
func (h *history) check(directory string) error {
	byObject := map[string][]operation{}
	var objects []string
	for _, op := range h.list() {
		if byObject[op.Object] == nil {
			objects = append(objects, op.Object)
		}
		byObject[op.Object] = append(byObject[op.Object], op)
	}
	sort.Strings(objects)
	for _, object := range objects {
		picture := filepath.Join(directory, object+".html")
		if err := checkObject(byObject[object], h.faults, picture); err != nil {
			return fmt.Errorf("%s: %w", object, err)
		}
	}
	return nil
}

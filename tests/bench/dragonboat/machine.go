// The least state machine that lets the writes be read back.
package main

import (
	"encoding/binary"
	"hash/crc32"
	"io"

	"github.com/lni/dragonboat/v4/statemachine"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A tally does not depend on the order of its records, so those of several clients add up.
type tally struct {
	Count    uint64 `json:"count"`
	Checksum uint64 `json:"checksum"`
}

func (t *tally) add(record []byte) {
	t.Count++
	t.Checksum += uint64(crc32.Checksum(record, castagnoli))
}

type machine struct{ applied tally }

func newMachine(_, _ uint64) statemachine.IStateMachine { return &machine{} }

func (m *machine) Update(entry statemachine.Entry) (statemachine.Result, error) {
	m.applied.add(entry.Cmd)
	return statemachine.Result{}, nil
}

func (m *machine) Lookup(any) (any, error) { return m.applied, nil }

func (m *machine) SaveSnapshot(to io.Writer, _ statemachine.ISnapshotFileCollection, _ <-chan struct{}) error {
	return binary.Write(to, binary.LittleEndian, m.applied)
}

func (m *machine) RecoverFromSnapshot(from io.Reader, _ []statemachine.SnapshotFile, _ <-chan struct{}) error {
	return binary.Read(from, binary.LittleEndian, &m.applied)
}

func (m *machine) Close() error { return nil }

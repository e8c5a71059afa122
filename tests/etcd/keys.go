// Random requests of the KV service, on few keys so that they meet often.

package main

import (
	"bytes"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

var keyOutcomes = []string{
	"Put", "Put: key is not provided", "Put: key not found", "Put: value is provided",
	"Put: lease is provided", "Put: requested lease not found", "a previous value",
	"a kept value", "a kept lease",
	"Range", "Range: key is not provided", "Range: invalid sort option",
	"Range: mvcc: required revision has been compacted", "Range: mvcc: required revision is a future revision",
	"a cut range", "a filtered range", "a sorted range", "an old range",
	"DeleteRange", "DeleteRange: key is not provided", "a delete of nothing", "a delete of several",
	"Txn: key is not provided", "Txn: key not found", "Txn: requested lease not found",
	"Txn: duplicate key given in txn request", "Txn: too many operations in txn request",
	"Txn: mvcc: required revision has been compacted", "Txn: mvcc: required revision is a future revision",
	"compares that hold", "compares that fail", "a nested txn", "a txn of the greatest length",
	"Compact", "Compact: mvcc: required revision has been compacted",
	"Compact: mvcc: required revision is a future revision",
}

// With tickKey they are 12. Up to that many, etcd's sort leaves ties in the order of their keys.
var keys = []string{"\x00", "a", "a\x00", "a/1", "a/2", "a0", "b", "c", "\x80", "\xff", "\xff\xff"}

const (
	tickKey       = "tick"
	toTheEnd      = "\x00"
	maxOperations = 128
)

func (r *run) makeKey() []byte {
	if r.oneIn(60) {
		return nil
	}
	return []byte(pick(r, keys...))
}

func (r *run) makeSpan() (key, end []byte) {
	key = r.makeKey()
	switch r.random.Intn(8) {
	case 0:
		return []byte("\x00"), []byte(toTheEnd)
	case 1:
		return key, []byte(toTheEnd)
	case 2:
		// Empty or reversed half of the time. What right that needs is left to chance in etcd.
		if end = []byte(pick(r, keys...)); !r.isLimited() || bytes.Compare(key, end) < 0 {
			return key, end
		}
	case 3:
		return []byte(pick(r, "a", "a/")), []byte(pick(r, "a0", "b", "d", "\xff\x00"))
	}
	return key, nil
}

func (r *run) makeValue() []byte {
	return []byte(pick(r, "", "\x00", "1", "10", "2", "x", "\xfe"))
}

// makeRevision favours the edges of the history.
func (r *run) makeRevision() int64 {
	switch r.random.Intn(10) {
	case 0:
		return pick[int64](r, -2, -1, 1, math.MinInt64, math.MaxInt64)
	case 1, 2:
		return r.compacted + pick[int64](r, -1, 0, 0, 1)
	case 3, 4:
		return r.revision + pick[int64](r, -1, 0, 0, 1, 1, 3)
	}
	return max(1, r.revision-r.random.Int63n(20))
}

func (r *run) makeRevisionOneIn(count int) int64 {
	if r.oneIn(count) {
		return r.makeRevision()
	}
	return 0
}

func (r *run) makeRange() *pb.RangeRequest {
	request := &pb.RangeRequest{
		Revision: r.makeRevisionOneIn(4), Limit: pick[int64](r, 0, 0, 0, 0, 1, 1, 2, 5, -1, math.MaxInt64),
		MinModRevision: r.makeRevisionOneIn(10), MaxModRevision: r.makeRevisionOneIn(10),
		MinCreateRevision: r.makeRevisionOneIn(10), MaxCreateRevision: r.makeRevisionOneIn(10),
		Serializable: r.oneIn(6), KeysOnly: r.oneIn(5), CountOnly: r.oneIn(10),
	}
	request.Key, request.RangeEnd = r.makeSpan()
	if r.oneIn(2) {
		request.SortOrder = pb.RangeRequest_SortOrder(r.random.Intn(3))
		request.SortTarget = pb.RangeRequest_SortTarget(r.random.Intn(5))
	}
	if r.oneIn(100) {
		request.SortOrder = 3
	} else if r.oneIn(100) {
		request.SortTarget = 5
	}
	return request
}

func (r *run) makePut() *pb.PutRequest {
	request := &pb.PutRequest{Key: r.makeKey(), PrevKv: r.oneIn(3), IgnoreValue: r.oneIn(12), IgnoreLease: r.oneIn(12)}
	if !request.IgnoreValue || r.oneIn(5) {
		request.Value = r.makeValue()
	}
	if r.oneIn(4) {
		request.Lease = r.makeLeaseID()
	}
	return request
}

func (r *run) makeDelete() *pb.DeleteRangeRequest {
	request := &pb.DeleteRangeRequest{Key: r.makeKey(), PrevKv: r.oneIn(2)}
	if r.oneIn(2) {
		request.Key, request.RangeEnd = r.makeSpan()
	}
	return request
}

func (r *run) makeCompare() *pb.Compare {
	c := &pb.Compare{Result: pb.Compare_CompareResult(r.random.Intn(4)), Target: pb.Compare_CompareTarget(r.random.Intn(5))}
	c.Key, c.RangeEnd = r.makeSpan()
	operand := c.Target
	if r.oneIn(15) {
		operand = pb.Compare_CompareTarget(r.random.Intn(6)) // Of another target, or none.
	}
	switch operand {
	case pb.Compare_VERSION:
		c.TargetUnion = &pb.Compare_Version{Version: r.random.Int63n(5) - 1}
	case pb.Compare_CREATE:
		c.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: r.makeRevisionOneIn(2)}
	case pb.Compare_MOD:
		c.TargetUnion = &pb.Compare_ModRevision{ModRevision: r.makeRevisionOneIn(2)}
	case pb.Compare_VALUE:
		c.TargetUnion = &pb.Compare_Value{Value: r.makeValue()}
	case pb.Compare_LEASE:
		c.TargetUnion = &pb.Compare_Lease{Lease: r.makeLeaseID()}
	}
	return c
}

func rangeOp(request *pb.RangeRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: request}}
}

// In a txn, etcd takes most negative revisions as compacted. We read the present, as it does elsewhere.
func (r *run) makeRangeOp() *pb.RequestOp {
	request := r.makeRange()
	request.Revision = max(0, request.Revision)
	return rangeOp(request)
}

func putOp(request *pb.PutRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: request}}
}

func txnOp(request *pb.TxnRequest) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: request}}
}

// A txnMaker makes one txn, and those inside it.
type txnMaker struct {
	*run
	hasDelete bool
}

func (m *txnMaker) makeOp(depth int) *pb.RequestOp {
	switch choice := m.random.Intn(200); {
	case choice == 0:
		return &pb.RequestOp{}
	case choice < 30 && depth < 3:
		return txnOp(m.makeTxn(depth + 1))
	case choice < 100:
		request := m.makePut()
		if m.hasDelete {
			// etcd lets some deletes overlap a put, and crashes if that is to keep a part of the key.
			request.IgnoreValue, request.IgnoreLease = false, false
		}
		if m.isLimited() {
			// etcd wants the right to a lease's keys in both branches, and we only where the put runs.
			request.Lease = 0
		}
		return putOp(request)
	case choice < 125:
		m.hasDelete = true
		return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: m.makeDelete()}}
	}
	return m.makeRangeOp()
}

func (m *txnMaker) makeTxn(depth int) *pb.TxnRequest {
	request := &pb.TxnRequest{}
	for range pick(m.run, 0, 1, 1, 1, 2) {
		request.Compare = append(request.Compare, m.makeCompare())
	}
	for _, branch := range []*[]*pb.RequestOp{&request.Success, &request.Failure} {
		for range m.random.Intn(5 - min(depth, 2)) {
			*branch = append(*branch, m.makeOp(depth))
		}
	}
	return request
}

func (r *run) tryTxn() {
	maker, before := &txnMaker{run: r}, r.revision
	if r.txn(maker.makeTxn(0)); maker.hasDelete && r.revision > before {
		r.overlaps = append(r.overlaps, r.revision)
	}
}

// tryMalformed makes the mistakes that are rare in other steps, where they would spoil most txns.
func (r *run) tryMalformed() {
	put, read, deletion := r.makePut(), r.makeRange(), r.makeDelete()
	switch r.random.Intn(3) {
	case 0:
		put.Key, read.Key, deletion.Key = nil, nil, nil
	case 1:
		put.IgnoreValue, read.SortOrder = true, 3
	default:
		put.IgnoreLease, put.Lease, read.SortTarget = true, r.makeLeaseID(), -1
	}
	r.put(put)
	r.get(read)
	r.delete(deletion)
}

// tryLongTxn fills one list to the limit or just past it. A nested txn has what its parent left.
func (r *run) tryLongTxn() {
	request, isNested, excess := &pb.TxnRequest{}, r.oneIn(3), r.random.Intn(2)
	length, list := maxOperations+excess, r.random.Intn(3)
	if isNested {
		length--
	}
	for range length {
		key := []byte(pick(r, keys...))
		switch list {
		case 0:
			request.Compare = append(request.Compare, &pb.Compare{Key: key})
		case 1:
			request.Success = append(request.Success, rangeOp(&pb.RangeRequest{Key: key}))
		default:
			request.Failure = append(request.Failure, rangeOp(&pb.RangeRequest{Key: key}))
		}
	}
	if isNested {
		request = &pb.TxnRequest{Success: []*pb.RequestOp{txnOp(request)}}
	}
	r.reachIf(r.txn(request) != nil, "a txn of the greatest length")
}

func (r *run) put(request *pb.PutRequest) {
	reply := call[pb.PutResponse](r, "KV/Put", request)
	r.reachIf(reply != nil && r.isLimited(), "a write within a user's rights")
	r.reachIf(reply.GetPrevKv() != nil, "a previous value")
	r.reachIf(reply != nil && request.IgnoreValue, "a kept value")
	r.reachIf(reply != nil && request.IgnoreLease, "a kept lease")
}

func (r *run) get(request *pb.RangeRequest) {
	reply := call[pb.RangeResponse](r, "KV/Range", request)
	found := int64(len(reply.GetKvs()))
	r.reachIf(reply.GetMore(), "a cut range")
	r.reachIf(found > 0 && found < reply.Count && !reply.More, "a filtered range")
	r.reachIf(found > 2 && request.SortTarget != pb.RangeRequest_KEY, "a sorted range")
	r.reachIf(found > 0 && request.Revision > 0 && request.Revision < r.revision, "an old range")
}

func (r *run) delete(request *pb.DeleteRangeRequest) {
	reply := call[pb.DeleteRangeResponse](r, "KV/DeleteRange", request)
	r.reachIf(reply != nil && reply.Deleted == 0, "a delete of nothing")
	r.reachIf(len(reply.GetPrevKvs()) > 1, "a delete of several")
}

func (r *run) txn(request *pb.TxnRequest) *pb.TxnResponse {
	reply := call[pb.TxnResponse](r, "KV/Txn", request)
	r.reachIf(reply.GetSucceeded() && len(request.Compare) > 0, "compares that hold")
	r.reachIf(reply != nil && !reply.Succeeded, "compares that fail")
	for _, response := range reply.GetResponses() {
		r.reachIf(len(response.GetResponseTxn().GetResponses()) > 0, "a nested txn")
	}
	return reply
}

func (r *run) compact() {
	switch revision := r.makeRevision(); {
	case revision == 0 && r.compacted == 0:
		// It does nothing. etcd allows it once, and we allow it again.
	case slices.Contains(r.overlaps, revision):
		// etcd would lose a put that follows a delete of its key, and crash at the next read.
	default:
		r.compactAt(revision)
	}
}

func (r *run) compactAt(revision int64) {
	r.settleWatches() // Or it would be open whether the compaction overtakes them.
	// Until etcd has removed the rows, it is open what a watch from this very revision finds.
	request := &pb.CompactionRequest{Revision: revision, Physical: true}
	if call[pb.CompactionResponse](r, "KV/Compact", request) != nil {
		r.compacted = revision
	}
}

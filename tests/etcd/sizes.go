// Ranges of many keys, and requests and replies of many bytes.

package main

import (
	"bytes"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const maxRequestBytes = 3 << 19

// leaveNoTrace keeps later requests from meeting the many keys or the large values.
func (r *run) leaveNoTrace(request *pb.DeleteRangeRequest) {
	r.delete(request)
	r.closeWatches()
	r.compactAt(r.tick())
}

func (r *run) tryManyKeys() {
	const count, lease = 20 * maxOperations, 77
	start, end := []byte("many/"), []byte("many0")
	makeKey := func(number int) []byte { return fmt.Appendf(nil, "many/%04d", number) }
	r.closeWatches()
	r.watch(&pb.WatchCreateRequest{Key: start, RangeEnd: end, PrevKv: true})
	call[pb.LeaseGrantResponse](r, "Lease/LeaseGrant", &pb.LeaseGrantRequest{ID: lease, TTL: longTTL})

	first, request := r.revision+1, &pb.TxnRequest{}
	for i, number := range r.random.Perm(count) {
		put := &pb.PutRequest{Key: makeKey(number), Value: fmt.Append(nil, i), Lease: pick[int64](r, 0, lease)}
		if request.Success = append(request.Success, putOp(put)); len(request.Success) == maxOperations {
			r.txn(request)
			request = &pb.TxnRequest{}
		}
	}
	r.watch(&pb.WatchCreateRequest{Key: start, RangeEnd: end, StartRevision: first})
	r.inspectLease(&pb.LeaseTimeToLiveRequest{ID: lease, Keys: true})
	for i := range 24 {
		if i == 16 {
			call[pb.LeaseRevokeResponse](r, "Lease/LeaseRevoke", &pb.LeaseRevokeRequest{ID: lease})
		}
		read := r.makeRange()
		read.Key, read.RangeEnd = pick(r, start, makeKey(r.random.Intn(count))), end
		read.Limit *= pick[int64](r, 1, 400)
		// No two have the same key or value, so there are no ties.
		read.SortTarget = pick(r, pb.RangeRequest_KEY, pb.RangeRequest_VALUE)
		if r.oneIn(3) {
			read.Revision = max(0, read.Revision) // As in makeRangeOp.
			compare := r.makeCompare()
			compare.Key, compare.RangeEnd = start, end
			branch := []*pb.RequestOp{putOp(r.makePut()), rangeOp(read)}[r.random.Intn(2):]
			r.txn(&pb.TxnRequest{Compare: []*pb.Compare{compare}, Success: branch, Failure: branch})
		} else {
			r.get(read)
		}
	}
	r.leaveNoTrace(&pb.DeleteRangeRequest{Key: start, RangeEnd: end, PrevKv: true})
}

func (r *run) tryLargeValues() {
	start, end := []byte("large/"), []byte("large0")
	makePut := func(name string, size int) *pb.PutRequest {
		return &pb.PutRequest{Key: []byte("large/" + name), Value: bytes.Repeat([]byte{'v'}, size)}
	}
	r.watch(&pb.WatchCreateRequest{Key: start, RangeEnd: end, PrevKv: true, Fragment: true},
		&pb.WatchCreateRequest{Key: start, RangeEnd: end, PrevKv: true})
	// etcd counts some bytes of its own, more or fewer with the user's name.
	for _, name := range []string{"1", "2", "3"} {
		r.put(makePut(name, maxRequestBytes-100))
	}
	r.put(makePut("4", maxRequestBytes))
	r.txn(&pb.TxnRequest{
		Success: []*pb.RequestOp{putOp(makePut("4", maxRequestBytes/2))},
		Failure: []*pb.RequestOp{putOp(makePut("5", maxRequestBytes/2))},
	})
	r.put(makePut(string(bytes.Repeat([]byte{'k'}, 4000)), 1))
	r.get(&pb.RangeRequest{Key: start, RangeEnd: end})
	// Without the former values: the reply to a write has a bound here, and none in etcd.
	r.leaveNoTrace(&pb.DeleteRangeRequest{Key: start, RangeEnd: end})
	r.require("Put: request is too large", "Txn: request is too large", "a fragment")
}

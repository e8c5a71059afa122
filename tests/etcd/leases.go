// Random requests of the Lease service. No lease that has keys is short enough to expire.

package main

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

var leaseOutcomes = []string{
	"LeaseGrant", "LeaseGrant: lease already exists", "LeaseGrant: too large lease TTL",
	"a lease id of the server's choice", "a raised TTL",
	"LeaseRevoke: requested lease not found", "a revoke that deletes",
	"a renewal", "a renewal of no lease", "a lease's keys", "the TTL of no lease", "a list of leases",
}

const longTTL, maxTTL = 100_000, 9_000_000_000

var leaseIDs = []int64{1, 2, 1 << 40, math.MaxInt64, -7}

func (r *run) makeLeaseID() int64 {
	if len(r.leases) > 0 && !r.oneIn(5) {
		return pick(r, r.leases...)
	}
	return pick(r, append(leaseIDs, 0)...)
}

func (r *run) grantLease() {
	const method = "Lease/LeaseGrant"
	if r.oneIn(5) {
		r.grantShortLease()
		return
	}
	request := &pb.LeaseGrantRequest{ID: pick(r, leaseIDs...), TTL: pick[int64](r, longTTL, longTTL+1, maxTTL, maxTTL+1)}
	if r.oneIn(4) && len(r.leases) < 6 {
		request.ID = 0
	}
	// Where the server chooses the id, etcd is then told to take the same one.
	ours := ask[pb.LeaseGrantResponse](r, r.subject, method, request)
	if request.ID == 0 && ours.reply.GetID() > 0 {
		request.ID = ours.reply.ID
		r.reached["a lease id of the server's choice"]++
	}
	if judge(r, method, request, ask[pb.LeaseGrantResponse](r, r.model, method, request), ours) != nil {
		r.leases = append(r.leases, request.ID)
	}
}

func (r *run) grantShortLease() {
	const id = 99
	request := &pb.LeaseGrantRequest{ID: id, TTL: pick[int64](r, -1, 0, 1, 2)}
	r.reachIf(call[pb.LeaseGrantResponse](r, "Lease/LeaseGrant", request).GetTTL() > max(0, request.TTL), "a raised TTL")
	for _, s := range []*server{r.model, r.subject} {
		// It may have expired already.
		ask[pb.LeaseRevokeResponse](r, s, "Lease/LeaseRevoke", &pb.LeaseRevokeRequest{ID: id})
	}
}

func (r *run) revokeLease() {
	id, before := r.makeLeaseID(), r.revision
	if call[pb.LeaseRevokeResponse](r, "Lease/LeaseRevoke", &pb.LeaseRevokeRequest{ID: id}) != nil {
		r.leases = slices.DeleteFunc(r.leases, func(other int64) bool { return other == id })
	}
	r.reachIf(r.revision > before, "a revoke that deletes")
}

// renew sends all requests before it reads, and returns the answers up to the end of the stream.
func (r *run) renew(s *server, requests []*pb.LeaseKeepAliveRequest) (answers []answer[*pb.LeaseKeepAliveResponse]) {
	ctx, cancel := s.makeContext(r.caller, patience)
	defer cancel()
	stream := must(pb.NewLeaseClient(s.leader).LeaseKeepAlive(ctx))
	for _, request := range requests {
		_ = stream.Send(request) // Recv tells why it failed.
	}
	check(stream.CloseSend())
	for {
		reply, err := stream.Recv()
		if err == io.EOF {
			return answers
		}
		if answers = append(answers, answer[*pb.LeaseKeepAliveResponse]{reply, err}); err != nil {
			return answers
		}
		r.checkHeader(s, reply.Header)
	}
}

func (r *run) renewLeases() {
	var requests []*pb.LeaseKeepAliveRequest
	for range 1 + r.random.Intn(3) {
		requests = append(requests, &pb.LeaseKeepAliveRequest{ID: r.makeLeaseID()})
	}
	model, subject := r.renew(r.model, requests), r.renew(r.subject, requests)
	for i := range min(len(model), len(subject)) {
		reply := judge(r, "Lease/LeaseKeepAlive", requests[i], model[i], subject[i])
		r.reachIf(reply.GetTTL() > 0, "a renewal")
		r.reachIf(reply != nil && reply.TTL == 0, "a renewal of no lease")
	}
	if len(model) != len(subject) {
		r.fail("%v were answered with %v by etcd, and with %v by us", requests, model, subject)
	}
}

func (r *run) inspectLease(request *pb.LeaseTimeToLiveRequest) {
	reply := call(r, "Lease/LeaseTimeToLive", request, func(s *server, reply *pb.LeaseTimeToLiveResponse) {
		slices.SortFunc(reply.Keys, bytes.Compare) // etcd lists them from a map.
		// What remains depends on the clock.
		if spent := reply.GrantedTTL - reply.TTL; reply.TTL > 0 && spent >= 0 &&
			spent <= int64(time.Since(r.started).Seconds())+1 {
			reply.TTL = reply.GrantedTTL
		}
	})
	r.reachIf(len(reply.GetKeys()) > 0, "a lease's keys")
	r.reachIf(reply.GetTTL() == -1, "the TTL of no lease")
}

func (r *run) inspectLeases() {
	if !r.oneIn(4) {
		r.inspectLease(&pb.LeaseTimeToLiveRequest{ID: r.makeLeaseID(), Keys: !r.oneIn(3)})
		return
	}
	reply := call(r, "Lease/LeaseLeases", &pb.LeaseLeasesRequest{}, func(_ *server, reply *pb.LeaseLeasesResponse) {
		// etcd lists them by their ends, which depend on the clock.
		slices.SortFunc(reply.Leases, func(a, b *pb.LeaseStatus) int { return cmp.Compare(a.ID, b.ID) })
	})
	r.reachIf(len(reply.GetLeases()) > 1, "a list of leases")
}

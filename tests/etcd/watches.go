// Random requests of the Watch service, on one stream to each server.

package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

var watchOutcomes = []string{
	"a PUT event", "a DELETE event", "an event with the former value",
	"a watch of the past", "a watch of the future", "a watch of what is compacted", "a filtered watch",
	"a watch id of the client's choice", "a cancel", "a half-closed stream",
	"Watch: mvcc: watcher range is empty", "Watch: mvcc: duplicate watch ID provided on the WatchStream",
}

// A watchPair is the model's stream and the subject's.
type watchPair [2]*watchStream

var progressRequest = &pb.WatchRequest{
	RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}},
}

func (r *run) sendToWatches(request *pb.WatchRequest) {
	r.note("%s Watch {%v}", r.caller, request)
	for _, w := range r.watches {
		w.send(request)
	}
}

func (r *run) makeWatch() *pb.WatchCreateRequest {
	request := &pb.WatchCreateRequest{
		StartRevision: min(r.makeRevisionOneIn(2), r.revision+3), WatchId: pick[int64](r, 0, 0, 0, 0, 1, 2, 5, 1<<40),
		PrevKv: r.oneIn(2), Fragment: r.oneIn(5), ProgressNotify: r.oneIn(5),
	}
	request.Key, request.RangeEnd = r.makeSpan()
	for range pick(r, 0, 0, 0, 1, 1, 2) {
		request.Filters = append(request.Filters, pb.WatchCreateRequest_FilterType(r.random.Intn(2)))
	}
	return request
}

func (r *run) createWatches() {
	if r.watches != nil && (len(r.watches[0].live) > 12 || r.oneIn(12)) {
		r.closeWatches()
	}
	if r.watches != nil {
		defer r.actAs(r.watches[0].caller)()
	}
	requests := []*pb.WatchCreateRequest{r.makeWatch(), r.makeWatch(), r.makeWatch()}[r.random.Intn(3):]
	// It is open whether a watch that is about to end as compacted still holds its id.
	if i := slices.IndexFunc(requests, r.isCompacted); i >= 0 {
		requests = requests[:i+1]
	}
	r.watch(requests...)
}

func (r *run) isCompacted(request *pb.WatchCreateRequest) bool {
	return request.StartRevision > 0 && request.StartRevision < r.compacted
}

// watch sends all requests before it reads.
func (r *run) watch(requests ...*pb.WatchCreateRequest) {
	if r.watches == nil {
		r.watches = &watchPair{r.openStream(r.model), r.openStream(r.subject)}
	}
	for _, request := range requests {
		r.sendToWatches(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}})
	}
	for _, w := range r.watches {
		w.readUntil("`created`", func() bool { return len(w.unanswered) == 0 }, nil)
	}
	r.compareTranscripts(wholeStream)
	for id, state := range r.watches[0].live {
		request := state.request
		if !slices.Contains(requests, request) {
			continue
		}
		r.reachIf(request.StartRevision > 0 && request.StartRevision < r.revision, "a watch of the past")
		r.reachIf(request.StartRevision > r.revision, "a watch of the future")
		r.reachIf(request.WatchId != 0, "a watch id of the client's choice")
		r.reachIf(len(request.Filters) > 0, "a filtered watch")
		if r.isCompacted(request) {
			r.awaitEnd(id)
			r.reached["a watch of what is compacted"]++
			r.releaseCompacted(id)
		}
	}
}

func (r *run) awaitEnd(id int64) {
	for _, w := range r.watches {
		w.readUntil("`canceled`", func() bool { return w.live[id] == nil }, nil)
	}
	r.compareTranscripts(id)
}

func makeCancel(id int64) *pb.WatchRequest {
	return &pb.WatchRequest{
		RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}},
	}
}

// etcd keeps a compacted watch, and with it withholds all progress, until the client cancels it.
func (r *run) releaseCompacted(id int64) {
	r.sendToWatches(makeCancel(id))
	for _, w := range r.watches {
		w.readUntil("a second `canceled`", func() bool { return len(w.transcripts[id]) > 0 }, nil)
	}
	r.compareTranscripts(id)
}

func (r *run) cancelWatches() {
	if r.watches == nil {
		return
	}
	r.settleWatches()
	r.sendToWatches(makeCancel(1000)) // There is no such watch, and no reply.
	for _, id := range slices.Sorted(maps.Keys(r.watches[0].live)) {
		if r.oneIn(3) {
			r.sendToWatches(makeCancel(id))
			r.awaitEnd(id)
			r.reached["a cancel"]++
		}
	}
}

// Whether an answer comes is open while a watch lags. One that comes must be true.
func (r *run) askForProgress() {
	if r.watches != nil {
		r.sendToWatches(progressRequest)
	}
}

// tick makes a revision, and returns it.
func (r *run) tick() int64 {
	defer r.actAs(root)()
	if call[pb.PutResponse](r, "KV/Put", &pb.PutRequest{Key: []byte(tickKey)}) == nil {
		r.fail("root cannot write")
	}
	return r.revision
}

// settleWatches has both streams catch up, and compares what they brought. Progress at a revision
// that is newer than every watch cannot be the late answer to an earlier request.
func (r *run) settleWatches() {
	if r.watches == nil || len(r.watches[0].live) == 0 {
		return
	}
	r.tick()
	for _, id := range slices.Sorted(maps.Keys(r.watches[0].live)) {
		for r.revision < r.watches[0].live[id].request.StartRevision {
			r.tick()
		}
	}
	for _, w := range r.watches {
		w.readUntil("progress", func() bool { return w.progress == r.revision }, func() { w.send(progressRequest) })
	}
	for _, w := range r.watches {
		for id := range w.transcripts {
			r.compareTranscripts(id)
		}
	}
}

func (r *run) compareTranscripts(id int64) {
	model, subject := r.watches[0], r.watches[1]
	what := fmt.Sprint("the replies for watch ", id)
	if state := model.live[id]; state != nil {
		what += fmt.Sprintf(" {%v}", state.request)
	}
	r.agree(what, strings.Join(model.transcripts[id], "\n\t"), strings.Join(subject.transcripts[id], "\n\t"))
	delete(model.transcripts, id)
	delete(subject.transcripts, id)
}

// closeWatches first shows that a stream still brings events after the client's half-close.
func (r *run) closeWatches() {
	if r.watches == nil {
		return
	}
	r.settleWatches()
	const id = 2000
	r.watch(&pb.WatchCreateRequest{Key: []byte(tickKey), WatchId: id})
	if r.watches[0].live[id] != nil {
		for _, w := range r.watches {
			check(w.stream.CloseSend())
		}
		r.tick()
		for _, w := range r.watches {
			w.readUntil("an event", func() bool { return len(w.transcripts[id]) > 0 }, nil)
		}
		r.compareTranscripts(id)
		r.reached["a half-closed stream"]++
	}
	for _, w := range r.watches {
		w.close()
	}
	r.watches = nil
}

// One server's Watch stream, written down as a transcript for each watch. How events are batched,
// and how the replies of different watches interleave, is open; the rules for that are checked here.

package main

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const wholeStream = -1 // The id of progress replies and refusals.

type watchState struct {
	request    *pb.WatchCreateRequest
	through    int64 // It has been sent, or promised, all events up to this revision.
	inFragment bool
}

type watchStream struct {
	run     *run
	server  *server
	caller  string
	stream  pb.Watch_WatchClient
	close   context.CancelFunc
	answers chan answer[*pb.WatchResponse]

	unanswered  []*pb.WatchCreateRequest
	live        map[int64]*watchState
	progress    int64
	transcripts map[int64][]string
}

func (r *run) openStream(s *server) *watchStream {
	ctx, cancel := s.makeContext(r.caller, time.Hour)
	w := &watchStream{
		run: r, server: s, caller: r.caller, stream: must(pb.NewWatchClient(s.leader).Watch(ctx)), close: cancel,
		answers: make(chan answer[*pb.WatchResponse], 10_000),
		live:    map[int64]*watchState{}, transcripts: map[int64][]string{},
	}
	go func() {
		for {
			reply, err := w.stream.Recv()
			if w.answers <- (answer[*pb.WatchResponse]{reply, err}); err != nil {
				return
			}
		}
	}()
	return w
}

func (w *watchStream) send(request *pb.WatchRequest) {
	if create := request.GetCreateRequest(); create != nil {
		w.unanswered = append(w.unanswered, create)
	}
	_ = w.stream.Send(request) // Recv tells why it failed.
}

// readUntil calls `remind`, if there is one, at once and whenever the stream has been silent.
func (w *watchStream) readUntil(what string, isDone func() bool, remind func()) {
	end := time.After(patience)
	for pause := time.Duration(0); !isDone(); pause = 20 * time.Millisecond {
		select {
		case a := <-w.answers:
			if a.err != nil {
				w.run.fail("%s ended the stream with %s", w.server.name, describeError(a.err))
			}
			w.take(a.reply)
		case <-time.After(pause):
			if remind != nil {
				remind()
			}
		case <-end:
			w.run.fail("%s did not send %s", w.server.name, what)
		}
	}
}

func (w *watchStream) insist(holds bool, rule string, reply *pb.WatchResponse) {
	if !holds {
		w.run.fail("%s broke the rule that %s: %.1000s", w.server.name, rule, reply)
	}
}

func (w *watchStream) take(reply *pb.WatchResponse) {
	w.run.checkHeader(w.server, reply.Header)
	id := reply.WatchId
	switch {
	case len(reply.Events) > 0:
		w.takeEvents(reply)
		return
	case reply.Created:
		w.insist(len(w.unanswered) > 0, "only a request creates a watch", reply)
		if !reply.Canceled {
			w.live[id] = &watchState{request: w.unanswered[0]}
		}
		w.run.reachIf(reply.Canceled, "Watch: "+reply.CancelReason)
		// Under one id, since their order is that of the requests.
		w.unanswered, id = w.unanswered[1:], wholeStream
	case reply.Canceled:
		delete(w.live, id)
	case id == wholeStream:
		w.takeProgress(reply)
		return
	}
	w.transcripts[id] = append(w.transcripts[id], reply.String())
}

func (w *watchStream) takeEvents(reply *pb.WatchResponse) {
	state := w.live[reply.WatchId]
	w.insist(state != nil && !reply.Created && !reply.Canceled, "events come between `created` and `canceled`", reply)
	first, last := reply.Events[0].Kv.ModRevision, reply.Events[len(reply.Events)-1].Kv.ModRevision
	w.insist(first > state.through || state.inFragment, "no revision is split, or comes after its progress", reply)
	w.insist(last <= reply.Header.Revision && reply.Header.Revision <= w.run.revision,
		"the header is between the events and the present", reply)
	w.insist(state.request.Fragment || !reply.Fragment, "fragments come only on request", reply)
	w.insist(!state.request.Fragment || len(reply.Events) == 1 || reply.Size() < 2<<20, "fragments are small", reply)
	w.run.reachIf(reply.Fragment && w.server == w.run.subject, "a fragment")
	state.through, state.inFragment = last, reply.Fragment
	for _, event := range reply.Events {
		w.transcripts[reply.WatchId] = append(w.transcripts[reply.WatchId], event.String())
		w.run.reached[fmt.Sprint("a ", event.Type, " event")]++
		w.run.reachIf(event.PrevKv != nil, "an event with the former value")
	}
}

func (w *watchStream) takeProgress(reply *pb.WatchResponse) {
	w.progress = reply.Header.Revision
	w.insist(w.progress <= w.run.revision, "progress is not in the future", reply)
	if w.server == w.run.model {
		return // etcd's may be overtaken by the `created` of a watch that it does not speak for.
	}
	for _, state := range w.live {
		w.insist(w.progress >= state.request.StartRevision, "progress waits for a watch to start", reply)
		state.through = max(state.through, w.progress)
	}
}

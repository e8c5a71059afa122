// Watches all of the tenant through each node, and resumes as etcd's clients do.

package main

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"flotilla/v1/etcd"

	"google.golang.org/grpc/status"
)

type watcher struct {
	node *node
	stop context.CancelFunc

	mutex      sync.Mutex
	changes    []change
	progresses int
	complaint  error
}

func startWatchers(c *cluster) (watchers []*watcher) {
	for _, n := range c.nodes {
		ctx, cancel := context.WithCancel(context.Background())
		w := &watcher{node: n, stop: cancel}
		watchers = append(watchers, w)
		go func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				err := w.follow(ctx)
				if s, ok := status.FromError(err); !ok || !excusable[s.Code()] {
					w.mutex.Lock()
					w.complaint = firstError(w.complaint, err)
					w.mutex.Unlock()
				}
			}
		}()
	}
	return watchers
}

func stopWatchers(watchers []*watcher) {
	for _, w := range watchers {
		w.stop()
	}
}

// Each revision changes one key, so this is that of the last event.
func (w *watcher) getRevision() int64 { return firstRevision + int64(len(w.changes)) }

// follow reads one stream to its end.
func (w *watcher) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := etcd.NewWatchClient(w.node.connection).Watch(ctx)
	if err != nil {
		return err
	}
	request := &etcd.WatchRequest{RequestUnion: &etcd.WatchRequest_CreateRequest{CreateRequest: &etcd.WatchCreateRequest{
		Key: []byte{0}, RangeEnd: []byte{0}, StartRevision: w.getRevision() + 1, PrevKv: true,
	}}}
	go func() {
		for ; stream.Send(request) == nil; time.Sleep(100 * time.Millisecond) {
			request = &etcd.WatchRequest{
				RequestUnion: &etcd.WatchRequest_ProgressRequest{ProgressRequest: &etcd.WatchProgressRequest{}},
			}
		}
	}()
	for err == nil {
		var reply *etcd.WatchResponse
		if reply, err = stream.Recv(); err == nil {
			err = w.take(reply)
		}
	}
	return err
}

func (w *watcher) take(reply *etcd.WatchResponse) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if reply.Canceled {
		return fmt.Errorf("the watch was cancelled: %v", reply)
	}
	if !reply.Created && len(reply.Events) == 0 {
		if w.progresses++; reply.Header.Revision > w.getRevision() {
			return fmt.Errorf("progress %d came after event %d", reply.Header.Revision, w.getRevision())
		}
	}
	for _, event := range reply.Events {
		if event.Type != etcd.Event_PUT || event.Kv.ModRevision != w.getRevision()+1 {
			return fmt.Errorf("after revision %d came %v", w.getRevision(), event)
		}
		w.changes = append(w.changes, change{string(event.Kv.Key), string(event.Kv.Value), string(event.PrevKv.GetValue())})
	}
	return nil
}

// checkWatchers waits until each has the last revision that an answer showed, and a progress reply.
func checkWatchers(watchers []*watcher, operations []operation) error {
	last := int64(firstRevision)
	for _, op := range operations {
		if op.Revision > last {
			last = op.Revision
		}
	}
	var agreed []change
	for _, w := range watchers {
		var changes []change
		var complaint error
		err := waitUntil("the last event", func() error {
			w.mutex.Lock()
			defer w.mutex.Unlock()
			if changes, complaint = w.changes, w.complaint; complaint == nil && (w.getRevision() < last || w.progresses == 0) {
				return fmt.Errorf("it is at %d of %d, with %d progress replies", w.getRevision(), last, w.progresses)
			}
			return nil
		})
		if err := firstError(complaint, err); err != nil {
			return fmt.Errorf("the watch through %s: %w", w.node.name, err)
		}
		if changes = changes[:last-firstRevision]; agreed != nil && !reflect.DeepEqual(changes, agreed) {
			return fmt.Errorf("the watches through %s and %s differ", watchers[0].node.name, w.node.name)
		}
		agreed = changes
	}
	fmt.Printf("  %d watches agree on %d events\n", len(watchers), len(agreed))
	return checkRevisions(agreed, operations)
}

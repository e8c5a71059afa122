// Waits on the feed for a key to go.

package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	api "election/flotilla/v1"

	"google.golang.org/grpc"
)

// A healthy stream has a frame every second.
const silence = 10 * time.Second

// awaitDeletion returns nil once the key has been deleted after the revision. It keeps no cursor:
// after an error, the caller looks at the key again.
func awaitDeletion(ctx context.Context, feed api.FeedClient, key []byte, revision uint64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()

	stream, err := feed.Subscribe(ctx, grpc.MaxCallRecvMsgSize(8<<20))
	if err != nil {
		return err
	}
	// If this fails, Recv says why.
	_ = stream.Send(&api.SubscribeRequest{Add: []*api.Selection{{
		Target:        &api.Selection_Keyspace{Keyspace: "default"},
		KeyPrefix:     key,
		Start:         &api.Selection_AfterRevision{AfterRevision: revision},
		HistoryAsRows: true,
	}}})
	for sequence := uint64(0); ; {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		watchdog.Reset(silence)
		if len(response.Refusals) > 0 {
			return errors.New(response.Refusals[0].Error.GetMessage())
		}
		for _, frame := range response.Frames {
			switch {
			case frame.Sequence != sequence:
				return errors.New("a gap in the sequence")
			case frame.GetStall() != nil:
				return errors.New(frame.GetStall().Error.GetMessage())
			case frame.GetEnd() != nil:
				return errors.New("the feed has ended: " + frame.GetEnd().Error.GetMessage())
			case deletes(frame.GetRows(), key):
				return nil
			}
			sequence++
		}
	}
}

// The selection is of a prefix, so longer keys come too.
func deletes(rows *api.Rows, key []byte) bool {
	for _, change := range rows.GetChanges() {
		if change.Current == nil && bytes.Equal(change.Key, key) {
			return true
		}
	}
	return false
}

// Makes one call at a time to one node, and records it.

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	api "flotilla/v1"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const keyspace = "keys"

// Only these reasons promise that a write was not appended. A code alone promises nothing.
var refusals = map[string]bool{
	"NOT_LEADER": true, "NO_QUORUM": true, "CLOSED": true, "OVERLOADED": true,
}

// No fault excuses an error that is not marked so by its code.
var excusable = map[codes.Code]bool{
	codes.Unavailable: true, codes.DeadlineExceeded: true, codes.Unknown: true,
	codes.ResourceExhausted: true, codes.Canceled: true,
}

type client struct {
	id      int
	node    *node
	history *history
	writes  int
	// With request ids a node may send a write again through an election.
	usesRequestIDs bool
	// The first answer that no fault excuses.
	complaint error
}

func (c *client) perform(op operation, timeout time.Duration) operation {
	op.Client, op.Node = c.id, c.node.name
	if op.Kind.isWrite() {
		c.writes++
		op.Value = fmt.Sprintf("%d.%d", c.id, c.writes)
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var trailer metadata.MD
	op.Call = c.history.now()
	var err error
	if c.node.speaksEtcd {
		err = c.callEtcd(ctx, &op)
	} else {
		err = c.call(ctx, &op, grpc.Trailer(&trailer))
	}
	op.Return = c.history.now()

	op.Outcome = answered
	if err != nil {
		op.Outcome, op.Error = unknown, err.Error()
		if reasons := trailer.Get("flotilla-error"); len(reasons) == 1 && refusals[reasons[0]] {
			op.Outcome = refused
		}
		if etcdRefusals[status.Convert(err).Message()] {
			op.Outcome = refused
		}
		if s, ok := status.FromError(err); !ok || !excusable[s.Code()] {
			c.complaint = firstError(c.complaint, fmt.Errorf("%s through %s: %w", op.Kind, op.Node, err))
		}
	}
	c.history.add(op)
	return op
}

// insist makes new calls until one is answered.
func (c *client) insist(op operation) (result operation, err error) {
	err = waitUntil(fmt.Sprintf("%s to answer a %s of %s", c.node.name, op.Kind, op.Object), func() error {
		if result = c.perform(op, 2*time.Second); result.Outcome != answered {
			return errors.New(result.Error)
		}
		return nil
	})
	return result, firstError(c.complaint, err)
}

func (c *client) call(ctx context.Context, op *operation, option grpc.CallOption) error {
	var requestID []byte
	if c.usesRequestIDs {
		requestID = []byte(op.Value)
	}
	key, value := []byte(op.Object), []byte(op.Value)

	switch op.Kind {
	case get:
		reply, err := c.node.kv.Get(ctx,
			&api.GetRequest{Keyspace: keyspace, Key: key, Consistency: op.Consistency}, option)
		op.Found = string(reply.GetItem().GetValue())
		return err
	case put:
		reply, err := c.node.kv.Put(ctx, &api.PutRequest{
			Keyspace: keyspace, Key: key, Value: value, ReturnPrevious: true, RequestId: requestID,
		}, option)
		op.Found = string(reply.GetPrevious().GetValue())
		return err
	case swap:
		reply, err := c.node.kv.Txn(ctx, makeSwap(op, requestID), option)
		op.Swapped = reply.GetSucceeded()
		if len(reply.GetResults()) > 0 {
			op.Found = string(reply.Results[0].GetGet().GetItem().GetValue())
		}
		return err
	case appendRecord:
		reply, err := c.node.log.Propose(ctx,
			&api.ProposeRequest{Group: op.Object, Records: [][]byte{value}, RequestId: requestID}, option)
		op.Offset = reply.GetFirstOffset()
		return err
	default:
		reply, err := c.node.log.Read(ctx, &api.ReadRequest{
			Group: op.Object, Start: &api.ReadRequest_FromOffset{FromOffset: op.From},
			Consistency: op.Consistency,
		}, option)
		op.End = reply.GetEndOffset()
		for i, record := range reply.GetRecords() {
			if record.Offset != op.From+uint64(i) {
				return fmt.Errorf("record %d from offset %d has offset %d", i, op.From, record.Offset)
			}
			op.Records = append(op.Records, string(record.Data))
		}
		return err
	}
}

func makeSwap(op *operation, requestID []byte) *api.TxnRequest {
	key := []byte(op.Object)
	compare := &api.Compare{Key: key, Operand: &api.Compare_Value{Value: []byte(op.Expected)}}
	if op.Expected == "" {
		compare.Operand = &api.Compare_Version{Version: 0}
	}
	look := &api.Operation{Kind: &api.Operation_Get{Get: &api.GetRequest{Key: key}}}
	set := &api.Operation{Kind: &api.Operation_Put{Put: &api.PutRequest{Key: key, Value: []byte(op.Value)}}}
	return &api.TxnRequest{
		Keyspace:       keyspace,
		Compares:       []*api.Compare{compare},
		ThenOperations: []*api.Operation{look, set},
		ElseOperations: []*api.Operation{look},
		RequestId:      requestID,
	}
}

// The same calls on keys through the etcd API.

package main

import (
	"context"

	api "flotilla/v1"
	"flotilla/v1/etcd"
)

// The keyspace of callers who are mapped to no other.
const tenant = "etcd"

// Only these promise that a write was not appended.
var etcdRefusals = map[string]bool{"etcdserver: no leader": true, "etcdserver: too many requests": true}

func (c *cluster) createTenant() error {
	admin := c.nodes[0].admin
	return ask("the tenant to be made", func(ctx context.Context) error {
		_, err := admin.CreateKeyspace(ctx, &api.CreateKeyspaceRequest{Name: tenant, Etcd: true})
		if err != nil {
			return err
		}
		reply, err := admin.GetKeyspace(ctx, &api.GetKeyspaceRequest{Name: tenant})
		if err == nil {
			c.groups = []string{reply.Shards[0].Group.Name}
		}
		return err
	})
}

func findValue(reply *etcd.RangeResponse) string {
	if len(reply.GetKvs()) == 0 {
		return ""
	}
	return string(reply.Kvs[0].Value)
}

func (c *client) callEtcd(ctx context.Context, op *operation) error {
	kv, key := etcd.NewKVClient(c.node.connection), []byte(op.Object)
	switch op.Kind {
	case get:
		reply, err := kv.Range(ctx, &etcd.RangeRequest{Key: key})
		op.Found, op.Revision = findValue(reply), reply.GetHeader().GetRevision()
		return err
	case put:
		reply, err := kv.Put(ctx, &etcd.PutRequest{Key: key, Value: []byte(op.Value), PrevKv: true})
		op.Found, op.Revision = string(reply.GetPrevKv().GetValue()), reply.GetHeader().GetRevision()
		return err
	default:
		reply, err := kv.Txn(ctx, makeEtcdSwap(op))
		op.Swapped, op.Revision = reply.GetSucceeded(), reply.GetHeader().GetRevision()
		if len(reply.GetResponses()) > 0 {
			op.Found = findValue(reply.Responses[0].GetResponseRange())
		}
		return err
	}
}

func makeEtcdSwap(op *operation) *etcd.TxnRequest {
	key := []byte(op.Object)
	compare := &etcd.Compare{Key: key} // That the version is 0.
	if op.Expected != "" {
		compare.Target, compare.TargetUnion = etcd.Compare_VALUE, &etcd.Compare_Value{Value: []byte(op.Expected)}
	}
	look := &etcd.RequestOp{Request: &etcd.RequestOp_RequestRange{RequestRange: &etcd.RangeRequest{Key: key}}}
	set := &etcd.RequestOp{
		Request: &etcd.RequestOp_RequestPut{RequestPut: &etcd.PutRequest{Key: key, Value: []byte(op.Value)}},
	}
	return &etcd.TxnRequest{
		Compare: []*etcd.Compare{compare}, Success: []*etcd.RequestOp{look, set}, Failure: []*etcd.RequestOp{look},
	}
}

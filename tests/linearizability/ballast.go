// Keys that lie between those of the clients, and make their shards split and merge.

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	api "flotilla/v1"
)

const ballastPerKey, keptPerKey = 120, 1

func ballastKey(key string, number int) []byte { return []byte(fmt.Sprintf("%s/%03d", key, number)) }
func ballastValue(key []byte) []byte           { return bytes.Repeat(key, 80) }

func loadBallast(via *node) error {
	const batchSize = 20
	for first := 0; first < ballastPerKey; first += batchSize {
		batch := &api.BatchRequest{Keyspace: keyspace}
		for i := 0; i < batchSize*len(keys); i++ {
			key := ballastKey(keys[i/batchSize], first+i%batchSize)
			put := &api.PutRequest{Key: key, Value: ballastValue(key), RequestId: key}
			batch.Operations = append(batch.Operations, &api.Operation{Kind: &api.Operation_Put{Put: put}})
		}
		err := ask("ballast to be put", func(ctx context.Context) error {
			reply, err := via.kv.Batch(ctx, batch)
			for _, result := range reply.GetResults() {
				if result.GetError() != nil {
					return errors.New(result.GetError().Message)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// dropBallast fails unless each delete counts each key once, however often a page is asked for.
func dropBallast(via *node) error {
	for _, key := range keys {
		doomed := &api.KeyRange{Start: ballastKey(key, keptPerKey), End: ballastKey(key, ballastPerKey)}
		request := &api.DeleteRequest{
			Keyspace: keyspace, Target: &api.DeleteRequest_Range{Range: doomed}, RequestId: []byte("drop"),
		}
		var deleted uint64
		for more := true; more; more = len(request.PageToken) > 0 {
			err := ask("ballast to be deleted", func(ctx context.Context) error {
				reply, err := via.kv.Delete(ctx, request)
				if err == nil {
					deleted, request.PageToken = deleted+reply.Deleted, reply.NextPageToken
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if deleted != ballastPerKey-keptPerKey {
			return fmt.Errorf("the delete after %s counted %d keys", key, deleted)
		}
	}
	return nil
}

// checkBallast fails unless a scan shows so many after each key, each put exactly once.
func checkBallast(via *node, count int) error {
	for _, key := range keys {
		request := &api.ScanRequest{Keyspace: keyspace, Prefix: []byte(key + "/"), Limit: 50}
		var items []*api.KeyValue
		for more := true; more; more = len(request.PageToken) > 0 {
			err := ask("ballast to be listed", func(ctx context.Context) error {
				reply, err := via.kv.Scan(ctx, request)
				if err == nil {
					items, request.PageToken = append(items, reply.Items...), reply.NextPageToken
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if len(items) != count {
			return fmt.Errorf("%d keys follow %s, not %d", len(items), key, count)
		}
		for i, item := range items {
			wanted := ballastKey(key, i)
			if !bytes.Equal(item.Key, wanted) || !bytes.Equal(item.Value, ballastValue(wanted)) || item.Version != 1 {
				return fmt.Errorf("in the place of %s there is %v", wanted, item)
			}
		}
	}
	return nil
}

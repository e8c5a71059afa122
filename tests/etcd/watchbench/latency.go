package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	valueBytes = 256
	keyCount   = 1000
	lastKey    = "latency/end"
)

// Each value starts with the time at which its put was sent.
func write(ctx context.Context, client *clientv3.Client, origin time.Time, count *atomic.Int64) {
	value := make([]byte, valueBytes)
	for time.Since(origin) < *duration {
		name := fmt.Sprintf("latency/%d", count.Add(1)%keyCount)
		binary.BigEndian.PutUint64(value, uint64(time.Since(origin)))
		_, err := client.Put(ctx, name, string(value))
		check(err)
		time.Sleep(*pause)
	}
}

// Reports the times from sending a put to having its event, on a watch like kube-apiserver's.
func measureLatency() {
	ctx, cancel := context.WithTimeout(context.Background(), *duration+patience)
	defer cancel()
	writer := connect(*writeTo)
	_, err := writer.Put(ctx, lastKey, "")
	check(err)
	replies := connect(*watchAt).Watch(clientv3.WithRequireLeader(ctx), "latency/",
		clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithCreatedNotify())
	<-replies

	origin := time.Now()
	var count atomic.Int64
	go func() {
		var group sync.WaitGroup
		for range *writers {
			group.Go(func() { write(ctx, writer, origin, &count) })
		}
		group.Wait()
		_, err := writer.Put(ctx, lastKey, "now")
		check(err)
	}()

	var delays []time.Duration
	for reply := range replies {
		check(reply.Err())
		now := time.Since(origin)
		for _, event := range reply.Events {
			if string(event.Kv.Key) != lastKey {
				delays = append(delays, now-time.Duration(binary.BigEndian.Uint64(event.Kv.Value)))
			} else if len(event.Kv.Value) > 0 {
				reportDelays(delays, count.Load())
				return
			}
		}
	}
	fail("the watch ended: %v", ctx.Err())
}

func reportDelays(delays []time.Duration, putCount int64) {
	if len(delays) == 0 || int64(len(delays)) != putCount {
		fail("%d events for %d puts", len(delays), putCount)
	}
	slices.Sort(delays)
	report(map[string]float64{
		"rate":   float64(putCount) / duration.Seconds(),
		"p50_ms": delays[len(delays)/2].Seconds() * 1000,
		"p99_ms": delays[len(delays)*99/100].Seconds() * 1000,
	})
}

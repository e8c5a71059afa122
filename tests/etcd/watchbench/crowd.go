package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	putsInTxn   = 100
	dialsAtOnce = 200
)

func nameKey(number int) string {
	return fmt.Sprintf("crowd/%06d/key", number)
}

// Counts the events of one key, each of which must be its next version.
func follow(replies clientv3.WatchChan, eventCount *atomic.Int64) {
	version := int64(0)
	for reply := range replies {
		check(reply.Err())
		for _, event := range reply.Events {
			if version++; event.Kv.Version != version {
				fail("%s has version %d where %d is due", event.Kv.Key, event.Kv.Version, version)
			}
			eventCount.Add(1)
		}
	}
	fail("a watch has ended")
}

func openWatches(eventCount *atomic.Int64) {
	turns := make(chan struct{}, dialsAtOnce)
	for number := range *connections {
		turns <- struct{}{}
		go func() {
			prefix := fmt.Sprintf("crowd/%06d/", number)
			replies := connect(*watchAt).Watch(context.Background(), prefix,
				clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithProgressNotify())
			<-turns
			follow(replies, eventCount)
		}()
	}
	for range dialsAtOnce {
		turns <- struct{}{}
	}
}

func writeEveryKey(writer *clientv3.Client) {
	for first := 0; first < *connections; first += putsInTxn {
		var puts []clientv3.Op
		for number := first; number < min(first+putsInTxn, *connections); number++ {
			puts = append(puts, clientv3.OpPut(nameKey(number), "value"))
		}
		_, err := writer.Txn(context.Background()).Then(puts...).Commit()
		check(err)
	}
}

// Opens the connections, each with a watch of its own prefix, and then obeys the lines of its input:
// `write` changes every key, and `await` waits for all events. Reports how long each step took.
func runCrowd() {
	var eventCount atomic.Int64
	step := func(name string, work func()) {
		started := time.Now()
		alarm := time.AfterFunc(patience, func() {
			fail("gave up on `%s`, with %d events", name, eventCount.Load())
		})
		work()
		alarm.Stop()
		report(map[string]float64{
			"seconds": time.Since(started).Seconds(), "events": float64(eventCount.Load())})
	}
	step("open", func() { openWatches(&eventCount) })

	writer := connect(*writeTo)
	dueCount := int64(0)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch lines.Text() {
		case "write":
			dueCount += int64(*connections)
			step("write", func() { writeEveryKey(writer) })
		case "await":
			step("await", func() {
				for eventCount.Load() < dueCount {
					time.Sleep(5 * time.Millisecond)
				}
			})
		default:
			fail("no such step: %q", lines.Text())
		}
	}
}

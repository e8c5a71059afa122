// Command election stands for leader, and while it leads, writes a report that its token fences.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	api "election/flotilla/v1"
)

func main() {
	endpoints := flag.String("endpoints", "127.0.0.1:7400", "HOST:PORT,...")
	key := flag.String("key", "leader", "the key that the leader holds")
	name := flag.String("name", fmt.Sprint(os.Getpid()), "of this candidate")
	ttl := flag.Duration("ttl", 10*time.Second, "of the leader's lease")
	flag.Parse()

	conn, err := Dial(strings.Split(*endpoints, ","))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	election := &Election{Conn: conn, Key: []byte(*key), Name: *name, TTL: *ttl}
	for pause(ctx) {
		err := election.Lead(ctx, func(ctx context.Context, token uint64) {
			fmt.Println("leading with token", token)
			report(ctx, election, token)
			fmt.Println("stepped down")
		})
		if err != nil && ctx.Err() == nil {
			log.Printf("standing again: %v", err)
		}
	}
}

// report stands for the leader's work.
func report(ctx context.Context, election *Election, token uint64) {
	put := &api.PutRequest{
		Key:   fmt.Appendf(nil, "%s/report", election.Key),
		Value: fmt.Appendf(nil, "%d %s", token, election.Name),
	}
	for sleep(ctx, 250*time.Millisecond) {
		txn, err := api.NewKVClient(election.Conn).Txn(ctx, &api.TxnRequest{
			Compares:       []*api.Compare{election.Fence(token)},
			ThenOperations: []*api.Operation{{Kind: &api.Operation_Put{Put: put}}},
		})
		if err != nil || !txn.Succeeded {
			return
		}
	}
}

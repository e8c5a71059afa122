// One Dragonboat node with its clients inside, for tests/bench/compare. It prints a line when every
// group has a leader. Then it answers each line of JSON on its input with one on its output, until
// the input ends.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/lni/dragonboat/v4"
	"github.com/lni/dragonboat/v4/config"
	"github.com/lni/dragonboat/v4/logger"
)

const patience = 2 * time.Minute

var (
	peers      = flag.String("peers", "", "the addresses of all nodes, with commas between them")
	self       = flag.Uint64("node", 0, "this node's place among them, from 1")
	directory  = flag.String("dir", "", "for its data")
	groupCount = flag.Uint64("groups", 48, "each has a replica on every node")
	workers    = flag.Uint64("workers", 16, "that step groups, that apply, and stores of the log")
)

// A command has a load to run, or else asks for what each group holds.
type command struct {
	Load *load `json:"load"`
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "dragonboat:", err)
		os.Exit(2)
	}
}

func startHost() *dragonboat.NodeHost {
	members := map[uint64]dragonboat.Target{}
	for place, address := range strings.Split(*peers, ",") {
		members[uint64(place+1)] = address
	}
	expert := config.GetDefaultExpertConfig()
	expert.Engine.ExecShards, expert.Engine.ApplyShards = *workers, *workers
	expert.LogDB.Shards = *workers
	host, err := dragonboat.NewNodeHost(config.NodeHostConfig{
		NodeHostDir:    *directory,
		RaftAddress:    members[*self],
		RTTMillisecond: 400, // Slow ticks and heartbeats leave the most time for proposals.
		Expert:         expert,
	})
	check(err)
	for group := range *groupCount {
		// No snapshots: the log keeps its records, as that of a Flotilla log group does.
		settings := config.Config{ShardID: group + 1, ReplicaID: *self, HeartbeatRTT: 1, ElectionRTT: 10}
		check(host.StartReplica(members, false, newMachine, settings))
	}
	return host
}

// readGroups makes a linearizable read of this node's replica of each group.
func readGroups(host *dragonboat.NodeHost) []tally {
	tallies := make([]tally, *groupCount)
	deadline := time.Now().Add(patience)
	forEachGroup(func(group uint64) {
		for {
			limit, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			found, err := host.SyncRead(limit, group+1, nil)
			cancel()
			if err == nil {
				tallies[group] = found.(tally)
				return
			}
			if !dragonboat.IsTempError(err) || time.Now().After(deadline) {
				check(err)
			}
			time.Sleep(200 * time.Millisecond)
		}
	})
	return tallies
}

func main() {
	flag.Parse()
	for _, name := range []string{"config", "dragonboat", "logdb", "raft", "rsm", "transport"} {
		logger.GetLogger(name).SetLevel(logger.ERROR)
	}
	host := startHost()
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	check(output.Encode(readGroups(host)))
	for {
		var next command
		err := input.Decode(&next)
		if errors.Is(err, io.EOF) {
			return
		}
		check(err)
		if next.Load != nil {
			check(output.Encode(next.Load.run(host)))
		} else {
			check(output.Encode(readGroups(host)))
		}
	}
}

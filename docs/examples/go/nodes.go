// Calls a cluster through whichever of its nodes answers.

package main

import (
	"context"
	"log"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

const attemptTimeout = 2 * time.Second

var transient = map[string]bool{
	"CLOSED": true, "NOT_LEADER": true, "NO_QUORUM": true,
	"OUTCOME_UNKNOWN": true, "OVERLOADED": true, "STORAGE_FAILED": true,
}

// Dial spreads calls over the nodes. A unary call is repeated until it has a lasting answer or its
// context ends, so each must be safe to repeat.
func Dial(addresses []string) (*grpc.ClientConn, error) {
	var state resolver.State
	for _, address := range addresses {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	nodes := manual.NewBuilderWithScheme("flotilla")
	nodes.InitialState(state)
	return grpc.NewClient("flotilla:///cluster",
		grpc.WithResolvers(nodes),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(retry))
}

func retry(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	for {
		var trailer metadata.MD
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := invoke(attempt, method, request, reply, conn, append(options, grpc.Trailer(&trailer))...)
		cancel()
		if err == nil || isLasting(trailer) || !pause(ctx) {
			return err
		}
		log.Printf("trying another node: %v", err)
	}
}

// An error without a reason is gRPC's own, such as a broken connection or a deadline.
func isLasting(trailer metadata.MD) bool {
	reasons := trailer.Get("flotilla-error")
	return len(reasons) > 0 && !transient[reasons[0]]
}

// pause varies in length, so that clients do not all come back at once.
func pause(ctx context.Context) bool {
	return sleep(ctx, time.Duration(50+time.Now().Nanosecond()%251)*time.Millisecond)
}

// sleep reports whether the context is still alive.
func sleep(ctx context.Context, duration time.Duration) bool {
	timer := time.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

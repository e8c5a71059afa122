// Sends one request to both servers over plain gRPC, and holds the answers against each other.

package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

type server struct {
	name string
	// The leader, whose state never lags, and nodes that pass calls on to it.
	leader *grpc.ClientConn
	relays []*grpc.ClientConn

	tokens    map[string]string // By caller.
	clusterID uint64
}

func connect(name, leader string, relays ...string) *server {
	dial := func(address string) *grpc.ClientConn {
		return must(grpc.NewClient("passthrough:///"+address, grpc.WithNoProxy(),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(math.MaxInt32))))
	}
	s := &server{name: name, leader: dial(leader), tokens: map[string]string{}}
	for _, address := range relays {
		s.relays = append(s.relays, dial(address))
	}
	return s
}

func (s *server) makeContext(caller string, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx := context.Background()
	if token := s.tokens[caller]; token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "token", token)
	}
	return context.WithTimeout(ctx, timeout)
}

// checkHeader then clears the ids and the term, which are each server's own.
func (r *run) checkHeader(s *server, header *pb.ResponseHeader) {
	if s.clusterID == 0 {
		s.clusterID = header.GetClusterId()
	}
	if header == nil || header.ClusterId == 0 || header.ClusterId != s.clusterID || header.MemberId == 0 ||
		header.RaftTerm == 0 {
		r.fail("%s sent the header {%v}; its cluster is %d", s.name, header, s.clusterID)
	}
	*header = pb.ResponseHeader{Revision: header.Revision}
}

type reply[T any] interface {
	*T
	fmt.Stringer
	Marshal() ([]byte, error)
	GetHeader() *pb.ResponseHeader
}

type answer[R any] struct {
	reply R // Nil after an error.
	err   error
}

func describeError(err error) string {
	return fmt.Sprintf("%v: %s", status.Code(err), status.Convert(err).Message())
}

func (a answer[R]) String() string {
	if a.err != nil {
		return describeError(a.err)
	}
	return fmt.Sprint(a.reply)
}

// ask takes a method such as "KV/Put".
func ask[T any, R reply[T]](r *run, s *server, method string, request fmt.Stringer) answer[R] {
	connection := s.leader
	if turn := len(r.trace) % (len(s.relays) + 1); turn > 0 && r.useRelays && !mayLag(request) {
		connection = s.relays[turn-1]
	}
	ctx, cancel := s.makeContext(r.caller, patience)
	defer cancel()
	result := R(new(T))
	if err := connection.Invoke(ctx, "/etcdserverpb."+method, request, result); err != nil {
		return answer[R]{nil, err}
	}
	r.checkHeader(s, result.GetHeader())
	return answer[R]{result, nil}
}

// mayLag says whether etcd lets a follower answer from its own state.
func mayLag(request fmt.Stringer) bool {
	switch request := request.(type) {
	case *pb.RangeRequest:
		return request.Serializable
	case *pb.TxnRequest:
		for _, branch := range [][]*pb.RequestOp{request.Success, request.Failure} {
			for _, op := range branch {
				if !op.GetRequestRange().GetSerializable() {
					return false
				}
			}
		}
		return true
	}
	return false
}

// call returns the reply that both gave, or nil if both gave the same error. `normalize` may take
// out of a reply what etcd leaves open.
func call[T any, R reply[T]](r *run, method string, request fmt.Stringer, normalize ...func(*server, R)) R {
	var answers []answer[R]
	for _, s := range []*server{r.model, r.subject} {
		a := ask[T, R](r, s, method, request)
		for _, change := range normalize {
			if a.err == nil {
				change(s, a.reply)
			}
		}
		answers = append(answers, a)
	}
	return judge(r, method, request, answers[0], answers[1])
}

func judge[T any, R reply[T]](r *run, method string, request fmt.Stringer, model, subject answer[R]) R {
	_, name, _ := strings.Cut(method, "/")
	r.note("%s %s {%.450s} -> %s", r.caller, name, request, model)
	// Only a short cut, since texts take long to make.
	if model.err != nil || subject.err != nil || !bytes.Equal(must(model.reply.Marshal()), must(subject.reply.Marshal())) {
		r.agree(fmt.Sprintf("the answers to %s {%.3000s}", name, request), model.String(), subject.String())
	}
	if model.err != nil {
		text := strings.TrimPrefix(status.Convert(model.err).Message(), "etcdserver: ")
		r.reached[name+": "+text]++
		return nil
	}
	r.reached[name]++
	r.revision = max(r.revision, model.reply.GetHeader().Revision)
	return model.reply
}

// A client and a server of the kubelet's Pods API, built on the upstream stubs. Pods are JSON on its standard streams.
//
//	upstream SOCKET list | get UID | watch
//	upstream SOCKET serve        reads {"type": "ADDED", "object": POD} lines
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	pods "k8s.io/kubelet/pkg/apis/pods/v1alpha1"
)

type change struct {
	Type   string `json:"type"`
	Object v1.Pod `json:"object"`
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, status.Code(err), err)
		os.Exit(1)
	}
}

func show(kind string, encoded []byte) {
	line := change{Type: kind}
	check(line.Object.Unmarshal(encoded))
	check(json.NewEncoder(os.Stdout).Encode(line))
}

func main() {
	socket, verb := os.Args[1], os.Args[2]
	if verb == "serve" {
		serve(socket)
		return
	}
	connection, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	client, ctx := pods.NewPodsClient(connection), context.Background()
	switch verb {
	case "list":
		reply, err := client.ListPods(ctx, &pods.ListPodsRequest{})
		check(err)
		for _, pod := range reply.Pods {
			show("LISTED", pod)
		}
	case "get":
		reply, err := client.GetPod(ctx, &pods.GetPodRequest{PodUID: os.Args[3]})
		check(err)
		show("GOT", reply.Pod)
	case "watch":
		stream, err := client.WatchPods(ctx, &pods.WatchPodsRequest{})
		check(err)
		for {
			event, err := stream.Recv()
			check(err)
			show(event.Type.String(), event.Pod)
		}
	}
}

// Each watcher gets every change from the first, the end of the initial sync among them.
type server struct {
	pods.UnimplementedPodsServer
	grown  *sync.Cond
	events []*pods.WatchPodsEvent
}

func (s *server) GetPod(context.Context, *pods.GetPodRequest) (*pods.GetPodResponse, error) {
	return nil, status.Error(codes.NotFound, "no such pod")
}

func (s *server) WatchPods(_ *pods.WatchPodsRequest, stream pods.Pods_WatchPodsServer) error {
	for next := 0; ; next++ {
		s.grown.L.Lock()
		for next == len(s.events) {
			s.grown.Wait()
		}
		event := s.events[next]
		s.grown.L.Unlock()
		if err := stream.Send(event); err != nil {
			return err
		}
	}
}

func serve(socket string) {
	listener, err := net.Listen("unix", socket)
	check(err)
	feed, rpc := &server{grown: sync.NewCond(&sync.Mutex{})}, grpc.NewServer()
	pods.RegisterPodsServer(rpc, feed)
	go rpc.Serve(listener)
	defer rpc.Stop()
	for lines := json.NewDecoder(os.Stdin); lines.More(); {
		var line change
		check(lines.Decode(&line))
		encoded, err := line.Object.Marshal()
		check(err)
		feed.grown.L.Lock()
		feed.events = append(feed.events, &pods.WatchPodsEvent{Type: pods.EventType(pods.EventType_value[line.Type]), Pod: encoded})
		feed.grown.L.Unlock()
		feed.grown.Broadcast()
	}
}

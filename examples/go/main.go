// A node agent that looks a pod up by its address, and then follows the node's changes.
//
// Usage: go run . REDIS_SOCKET NODE ADDRESS
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

type notice struct {
	Type   string
	Pod    string
	Answer struct{ State string }
}

// keyPrefix finds the cluster whose agent writes to this Redis, so that its name need not be configured.
func keyPrefix(ctx context.Context, client *redis.Client) (string, error) {
	writers, err := client.HGetAll(ctx, "probewatch:clusters").Result()
	for writer, expires := range writers {
		cluster, isAgent := strings.CutPrefix(writer, "agent:")
		expiresAt, _ := strconv.ParseInt(expires, 10, 64)
		if isAgent && expiresAt > time.Now().UnixMilli() {
			return "probewatch:" + cluster + ":", nil
		}
	}
	return "", errors.Join(err, errors.New("no agent writes to this Redis yet"))
}

// state is "ready", "not ready" or "unknown". On "unknown", do what you would do without probewatch.
func state(ctx context.Context, client *redis.Client, key string) string {
	value, err := client.HGet(ctx, key, "state").Result()
	if err != nil { // A missing key is an error too.
		return "unknown"
	}
	return value
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: go run . REDIS_SOCKET NODE ADDRESS")
	}
	socket := os.Args[1]
	node := os.Args[2]
	address := os.Args[3]
	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, ClientName: "router"})
	prefix, err := keyPrefix(ctx, client)
	if err != nil {
		log.Fatal(err)
	}

	// A notice only says when to look again, so one that is missed does no harm. An agent that has died sends none,
	// and its answers expire, which the timer shows.
	notices := client.Subscribe(ctx, prefix+"changes:"+node).Channel()
	timer := time.NewTicker(time.Second)
	last := ""
	for {
		if now := state(ctx, client, prefix+"ip:"+address); now != last {
			last = now
			fmt.Println(address, "is", now)
		}
		select {
		case message := <-notices:
			var heard notice
			if json.Unmarshal([]byte(message.Payload), &heard) == nil && heard.Type == "change" {
				fmt.Println(heard.Pod, "changed to", heard.Answer.State)
			}
		case <-timer.C:
		}
	}
}

//go:build interop

// Package kubernetes tests internal/fleet/kube, and the built command's --kubernetes, against a real
// control plane. The nodes are a stand-in; see test/testbed/cluster.
package kubernetes

import (
	"context"
	"log"
	"sync"
	"testing"

	"tokenmeter/test/interop/harness"
	"tokenmeter/test/testbed/cluster"
)

// The tests share one cluster, and each has a namespace of its own.
var (
	started      *cluster.Cluster
	startCluster = sync.OnceValue(func() (err error) {
		started, err = cluster.Start(context.Background(), harness.Binary())
		return err
	})
)

func TestMain(m *testing.M) {
	err := harness.BuildAndRun(m)
	if started != nil {
		started.Stop()
	}
	if err != nil {
		log.Fatal(err)
	}
}

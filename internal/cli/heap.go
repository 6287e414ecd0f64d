package cli

import (
	"os"
	"runtime"
	"runtime/debug"

	"tokenmeter/internal/load"
)

const mostCollectionRoom = 64 << 20

// spaceOutCollections lets that much more garbage gather between collections, until stop is
// called. A small heap is collected many times a second, and on one core each time delays
// whatever is due. The runtime has no setting for a least heap, so this holds a block that is
// never touched, and takes no memory itself.
func spaceOutCollections(bytes int) (stop func()) {
	ballast := make([]byte, bytes)
	return func() { runtime.KeepAlive(ballast) }
}

// fitHeapTo has the collector leave less room for a large closed loop, until stop is called.
// Its heap is mostly open streams and fills slowly, so the usual doubling buys little. At a
// rate nothing changes, since there a collection delays requests that are due.
func fitHeapTo(plan load.Plan) (stop func()) {
	const manyStreams, roomPercent = 512, 40
	if plan.Rate > 0 || plan.Concurrency < manyStreams || os.Getenv("GOGC") != "" {
		return func() {}
	}
	before := debug.SetGCPercent(roomPercent)
	return func() { debug.SetGCPercent(before) }
}

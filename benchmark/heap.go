package benchmark

import (
	"os"
	"runtime/debug"

	"tokenmeter/internal/load"
)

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

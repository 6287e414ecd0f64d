package load

import "math/rand/v2"

// A Shard is one of Count parts of a plan. Every shard goes through the whole plan, and sends
// only its own conversations, so together they send what one process would. The zero Shard is
// the whole.
type Shard struct {
	Index, Count int
}

// Streams returns the shard's part of a concurrency. Streams are dealt in turn.
func (s Shard) Streams(concurrency int) int {
	count := max(s.Count, 1)
	return (concurrency - s.Index + count - 1) / count
}

// Share returns the part of a plan's conversations that are the shard's.
func (s Shard) Share(plan Plan) float64 {
	period := s.period(plan)
	return float64(s.Streams(period)) / float64(period)
}

// period is how many conversations are dealt before the pattern repeats. They follow the
// streams, so that a shard with one stream more does not run out of requests early.
func (s Shard) period(plan Plan) int {
	if plan.Concurrency > 0 {
		return plan.Concurrency
	}
	return max(s.Count, 1)
}

// owns reports whether conversation k, which may be negative, is the shard's.
func (s Shard) owns(plan Plan, k int) bool {
	period := s.period(plan)
	return s.hasStream(modulo(k+s.twist(plan, k), period))
}

func (s Shard) hasStream(stream int) bool { return stream%max(s.Count, 1) == s.Index }

// later returns the conversation that has the place of k so many periods on, or back.
func (s Shard) later(plan Plan, k, periods int) int {
	period := s.period(plan)
	first := k - modulo(k, period) + periods*period
	return first + modulo(k+s.twist(plan, k)-s.twist(plan, first), period)
}

// twist is how far the dealing is turned in the period of k. Streams each go at their own pace, so
// one that was always dealt a dataset's short rows would send more than its share of them.
func (s Shard) twist(plan Plan, k int) int {
	if plan.Rate > 0 || s.Count <= 1 {
		return 0
	}
	period := s.period(plan)
	return int(rand.NewPCG(plan.Workload.Seed, uint64(k-modulo(k, period))).Uint64() % uint64(period))
}

func modulo(a, b int) int { return (a%b + b) % b }

package workload

import (
	"math"
	"math/bits"
)

// golden is 2^64 over the golden ratio. Its multiples spread evenly over the uint64 range.
const golden = 0x9e3779b97f4a7c15

// random is a SplitMix64 generator. It costs nothing to seed, which every request does, and what a seed
// gives cannot change with the Go release.
type random uint64

// hash folds values into one. Their order matters.
func hash(values ...uint64) uint64 {
	var sum uint64
	for _, value := range values {
		r := random(sum ^ value)
		sum = r.next()
	}
	return sum
}

func (r *random) next() uint64 {
	*r += golden
	x := uint64(*r)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (r *random) below(n int) int { return partOf(r.next(), n) }

// fraction is uniform in [0, 1).
func (r *random) fraction() float64 { return float64(r.next()>>11) / (1 << 53) }

func (r *random) normal() float64 {
	radius := math.Sqrt(-2 * math.Log(1-r.fraction()))
	return radius * math.Cos(2*math.Pi*r.fraction())
}

// partOf maps the uint64 range onto [0, n), keeping the order.
func partOf(x uint64, n int) int {
	high, _ := bits.Mul64(x, uint64(n))
	return int(high)
}

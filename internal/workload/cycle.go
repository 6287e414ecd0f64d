package workload

import (
	"fmt"
	"slices"
)

const (
	// cycleLength is the number of requests over which the classes have their exact shares.
	cycleLength = 1000
	// shuffleLength is how many of them in a row are shuffled, so that classes come in clumps
	// as real traffic does, and a short run still has the shares.
	shuffleLength = 10
)

// A cycle deals requests to classes by their weights. Classes that send one dataset to one
// model form a pool and take its rows in turn, or each would warm the cache for the other.
type cycle struct {
	slots  []slot
	pools  []int   // by class: the first class of its pool
	places [][]int // by pool: where its slots are
}

// A slot is a request of a class, and the rank-th of its pool in the cycle.
type slot struct{ class, rank int }

func newCycle(classes []Class, seed uint64) (cycle, error) {
	if len(classes) == 1 {
		return cycle{[]slot{{}}, []int{0}, [][]int{{0}}}, nil
	}
	var total float64
	for i := range classes {
		total += classes[i].Weight
	}
	// Each request goes to the class that is owed the most.
	order, owed := make([]int, cycleLength), make([]float64, len(classes))
	for i := range order {
		for class := range classes {
			owed[class] += classes[class].Weight / total
		}
		order[i] = slices.Index(owed, slices.Max(owed))
		owed[order[i]]--
	}
	r := random(hash(seed, streamClass))
	for run := range slices.Chunk(order, shuffleLength) {
		for i := range run {
			j := r.below(i + 1)
			run[i], run[j] = run[j], run[i]
		}
	}
	c := cycle{places: make([][]int, len(classes))}
	for i := range classes {
		class := &classes[i]
		if !slices.Contains(order, i) {
			return c, fmt.Errorf("the class %s would get under one request in %d: raise its weight", class.Name, cycleLength)
		}
		c.pools = append(c.pools, slices.IndexFunc(classes, func(other Class) bool { return other.Dataset == class.Dataset && other.Model == class.Model }))
	}
	for i, class := range order {
		pool := c.pools[class]
		c.slots, c.places[pool] = append(c.slots, slot{class, len(c.places[pool])}), append(c.places[pool], i)
	}
	return c, nil
}

// deal returns the class of request k, and how many of its pool come before it. Both k and
// that number may be negative.
func (c cycle) deal(k int) (class, ordinal int) {
	lap, i := floorDivide(k, len(c.slots))
	s := c.slots[i]
	return s.class, lap*len(c.places[c.pools[s.class]]) + s.rank
}

// find returns the k to which deal gives an ordinal of a class's pool.
func (c cycle) find(class, ordinal int) (k int) {
	places := c.places[c.pools[class]]
	lap, rank := floorDivide(ordinal, len(places))
	return lap*len(c.slots) + places[rank]
}

func floorDivide(a, b int) (quotient, remainder int) {
	if quotient, remainder = a/b, a%b; remainder < 0 {
		return quotient - 1, remainder + b
	}
	return quotient, remainder
}

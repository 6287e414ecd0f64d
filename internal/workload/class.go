package workload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tokenmeter/internal/dataset"
)

// Limits on a mix.
const (
	MaxClasses = 64
	MaxTurns   = 1000

	// cycleLength is the number of requests over which the classes have their exact shares.
	cycleLength = 1000
	// shuffleLength is how many of them in a row are shuffled, so that classes come in clumps
	// as real traffic does, and a short run still has the shares.
	shuffleLength = 10
)

// Rows are a dataset's. A dataset.Set has them.
type Rows interface {
	Len() int
	Outline(i int) dataset.Outline
	Row(i int) (dataset.Row, error)
}

// A Class is one kind of request in a mix. What it leaves unset comes from its dataset, or else
// from the Spec.
type Class struct {
	Name   string  `json:"name,omitzero"`
	Weight float64 `json:"weight,omitzero"`
	Model  string  `json:"model,omitzero"`
	Input  Length  `json:"input_tokens,omitzero"`
	Output Length  `json:"output_tokens,omitzero"`

	// Turns is the length of a generated conversation, or the most to take of a dataset's.
	Turns Length `json:"turns,omitzero"`
	// Think, if set, is the pause after each answer. Even zero replaces a dataset's own delays.
	Think *time.Duration `json:"think_ns,omitzero"`

	// Prefixes is the size of a pool of system prompts, each of PrefixTokens or else of
	// PrefixShare of the mean input. A generated prompt's length includes its prefix.
	Prefixes     int     `json:"prefixes,omitzero"`
	PrefixTokens int     `json:"prefix_tokens,omitzero"`
	PrefixShare  float64 `json:"prefix_share,omitzero"`

	// Dataset names the file that Rows came from, and Info says what it held.
	Dataset string        `json:"dataset,omitzero"`
	Info    *dataset.Info `json:"dataset_info,omitzero"`
	Rows    Rows          `json:"-"`
}

// meanInput is that of the first turns, without any prefix that is added to them.
func (c *Class) meanInput() float64 {
	if c.Rows == nil {
		return c.Input.Mean()
	}
	const sampled = 1000
	var sum, count float64
	for i := 0; i < c.Rows.Len(); i += 1 + c.Rows.Len()/sampled {
		sum, count = sum+float64(c.Rows.Outline(i).InputTokens), count+1
	}
	return sum / count
}

// generates reports whether the class's text is made up.
func (c *Class) generates() bool { return c.Rows == nil || c.Info.LengthsOnly }

// settlePrefix turns a share into tokens, and checks that they leave room for the rest.
func (c *Class) settlePrefix() error {
	const leastOwn = 8 // tokens that tell a prompt from the others
	switch {
	case c.PrefixShare > 0 && c.PrefixTokens > 0:
		return errors.New("prefix-tokens and prefix-share both set the prefix's length: drop one of them")
	case c.PrefixShare > 0 && c.generates():
		c.PrefixTokens = max(int(math.Round(c.PrefixShare*c.meanInput())), 1)
	case c.PrefixShare > 0:
		c.PrefixTokens = max(int(math.Round(c.meanInput()*c.PrefixShare/(1-c.PrefixShare))), 1)
	case c.PrefixTokens == 0 && c.Prefixes > 0:
		return errors.New("prefixes needs their length: add prefix-tokens or prefix-share")
	}
	if c.Rows == nil && c.PrefixTokens > 0 && float64(c.PrefixTokens+leastOwn) > c.Input.Mean() {
		return fmt.Errorf("a prefix of %d tokens leaves no room in an input of %s, which includes it: raise input-tokens", c.PrefixTokens, c.Input)
	}
	c.Prefixes = max(c.Prefixes, 1)
	return nil
}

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

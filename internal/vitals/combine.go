package vitals

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A combiner works out the quantities of one subject from its series.
type combiner struct {
	*dialect
	byName map[string][]*series
	// allReset says that every counter began again; anyReset is set if one is seen to.
	allReset, anyReset bool
	odd                int
}

// combine subtracts each series from its own past, and only then puts series together.
func combine(p *page, restarted bool) (Sample, error) {
	sample := Sample{Engine: p.dialect.Name, CountsAtEnd: p.dialect.CountsAtEnd, OddLines: p.odd, Restarted: restarted}
	for _, ofGPU := range []bool{false, true} {
		subjects := p.split(ofGPU)
		if len(subjects) > MaxSubjects {
			return Sample{}, fmt.Errorf("the page has %d models or GPUs, and the limit is %d", len(subjects), MaxSubjects)
		}
		for _, subject := range slices.SortedFunc(maps.Keys(subjects), Subject.compare) {
			c := combiner{dialect: p.dialect, byName: subjects[subject], allReset: restarted}
			reading := c.read(subject, ofGPU)
			sample.Restarted, sample.OddLines = sample.Restarted || c.anyReset, sample.OddLines+c.odd
			if ofGPU {
				sample.GPUs = append(sample.GPUs, reading)
			} else {
				sample.Models = append(sample.Models, reading)
			}
		}
	}
	return sample, nil
}

// split sorts the series of the page's engine by the model, or the GPU, that they are of.
func (p *page) split(ofGPU bool) map[Subject]map[string][]*series {
	subjects := map[Subject]map[string][]*series{}
	for name, list := range p.byName {
		if isGPU, read := p.dialect.reads[name]; !read || isGPU != ofGPU {
			continue
		}
		for _, s := range list {
			subject := s.subject
			if ofGPU {
				subject = s.gpu
			}
			if subjects[subject] == nil {
				subjects[subject] = map[string][]*series{}
			}
			subjects[subject][name] = append(subjects[subject][name], s)
		}
	}
	// Beside a single model, what has no label is that model's.
	if unlabelled := subjects[Subject{}]; len(subjects) == 2 && unlabelled != nil && !ofGPU {
		delete(subjects, Subject{})
		for _, only := range subjects {
			for name, list := range unlabelled {
				if only[name] == nil {
					only[name] = list
				}
			}
		}
	}
	return subjects
}

func (c *combiner) read(subject Subject, ofGPU bool) Reading {
	r := Reading{
		Subject: subject, Levels: map[Quantity]float64{}, Increases: map[Quantity]float64{},
		Timings: map[Quantity]Histogram{}, Sources: map[Quantity]string{},
	}
	for quantity, sources := range c.sources {
		if quantity.ofGPU() != ofGPU {
			continue
		}
		i := slices.IndexFunc(sources, func(s source) bool { return c.has(s, quantity.kind()) })
		if i < 0 {
			continue
		}
		r.Sources[quantity] = sources[i].text
		switch quantity.kind() {
		case total:
			c.readTotal(&r, quantity, sources[i])
		case timing:
			c.readTiming(&r, quantity, sources[i])
		default:
			c.readLevel(&r, quantity, sources[i])
		}
	}
	return r
}

func (c *combiner) has(s source, of kind) bool {
	needed := s.selectors(of)
	if of == timing {
		needed = needed[:2] // a sum and a count are enough
	}
	return !slices.ContainsFunc(needed, func(picked selector) bool {
		return !slices.ContainsFunc(c.byName[picked.name], func(s *series) bool { return picked.matches(s.labels) })
	})
}

// replicas groups the series that a selector picks, so that each group is one replica's.
func (c *combiner) replicas(picked selector, ofGPU bool) map[string][]*series {
	groups := map[string][]*series{}
	for _, s := range c.byName[picked.name] {
		if !picked.matches(s.labels) {
			continue
		}
		if s.replicaIn != c.dialect {
			s.place(c.dialect)
		}
		replica := s.replica
		if ofGPU {
			replica = "" // one card shows up once for each of its partitions and pods
		}
		groups[replica] = append(groups[replica], s)
	}
	return groups
}

// place works out which replica a series is of, and which of its copies.
func (s *series) place(d *dialect) {
	var replica, rank strings.Builder
	for _, label := range s.labels {
		switch {
		case slices.Contains(d.Mirrors, label.Name):
			fmt.Fprintf(&rank, "%s=%q", label.Name, label.Value)
		case label.Name != "le" && !slices.Contains(d.choosers, label.Name):
			fmt.Fprintf(&replica, "%s=%q", label.Name, label.Value)
		}
	}
	s.replica, s.rank, s.replicaIn = replica.String(), rank.String(), d
}

func highest(copies []*series) float64 {
	return slices.MaxFunc(copies, func(a, b *series) int { return cmp.Compare(a.value, b.value) }).value
}

func (c *combiner) readLevel(r *Reading, quantity Quantity, s source) {
	levels := map[string]float64{}
	for _, term := range s.terms {
		for replica, copies := range c.replicas(term, quantity.ofGPU()) {
			levels[replica] += highest(copies) * s.scale
		}
	}
	if s.divisor != nil {
		divisors := c.replicas(*s.divisor, quantity.ofGPU())
		for replica := range levels {
			if copies := divisors[replica]; copies != nil && highest(copies) > 0 {
				levels[replica] /= highest(copies)
			} else {
				delete(levels, replica)
			}
		}
	}
	values := slices.Sorted(maps.Values(levels)) // sorted, so that their sum rounds the same way each time
	if len(values) == 0 {
		return
	}
	var sum float64
	for _, value := range values {
		sum += value
	}
	switch fullest := values[len(values)-1]; {
	case sum > largest, quantity.kind() == fraction && fullest > 1:
		c.odd++
	case quantity.kind() == amount:
		r.Levels[quantity] = sum
	default:
		r.Levels[quantity] = sum / float64(len(values))
		if quantity == KVCacheUsage {
			r.Levels[KVCacheFullest] = fullest
		}
	}
}

// increase takes a counter that began again to have counted all that it holds.
func (c *combiner) increase(s *series, reset bool) float64 {
	if c.allReset || reset || s.value < s.previous {
		c.anyReset = true
		return s.value
	}
	return s.value - s.previous
}

func (c *combiner) readTotal(r *Reading, quantity Quantity, s source) {
	var sum float64
	for _, term := range s.terms {
		for _, copies := range c.replicas(term, quantity.ofGPU()) {
			var most float64
			for _, each := range copies {
				if !each.known {
					return
				}
				most = max(most, c.increase(each, false))
			}
			sum += most
			if value := highest(copies); c.Digits > 0 && quantity == OutputTokens && value >= math.Pow10(c.Digits) {
				r.Rounding += math.Pow10(int(math.Log10(value)) + 1 - c.Digits)
			}
		}
	}
	r.Increases[quantity] = sum * s.scale
}

func (c *combiner) readTiming(r *Reading, quantity Quantity, s source) {
	sumName, countName, bucketName := s.parts()
	sums, buckets := c.replicas(sumName, false), map[string][]*series{}
	if bucketName != nil {
		buckets = c.replicas(*bucketName, false)
	}
	var merged Histogram
	for replica, copies := range c.replicas(countName, false) {
		count := slices.MinFunc(copies, func(a, b *series) int { return strings.Compare(a.rank, b.rank) })
		i := slices.IndexFunc(sums[replica], func(sum *series) bool { return sum.rank == count.rank })
		if i < 0 {
			return
		}
		sum := sums[replica][i]
		// With one of the two missing from the last page, they cover different spans.
		if !sum.known || !count.known || sum.kept != count.kept {
			return
		}
		own := slices.DeleteFunc(buckets[replica], func(b *series) bool { return b.rank != count.rank })
		merged.Add(c.histogram(sum, count, own, s.scale))
	}
	r.Timings[quantity] = merged
}

// histogram returns what one replica observed since the last page.
func (c *combiner) histogram(sum, count *series, buckets []*series, scale float64) Histogram {
	fell := func(s *series) bool { return s.value < s.previous }
	reset := fell(sum) || fell(count) || slices.ContainsFunc(buckets, fell)
	h := Histogram{Sum: c.increase(sum, reset) * scale, Count: c.increase(count, reset)}
	if h.Count == 0 || slices.ContainsFunc(buckets, func(b *series) bool { return !b.known || b.kept != count.kept }) {
		return h
	}
	slices.SortFunc(buckets, func(a, b *series) int { return cmp.Compare(a.bound, b.bound) })
	var low, below float64
	for _, b := range buckets {
		if b.bound == 0 {
			continue // its times join the next bucket, which starts at zero
		}
		bucket := Bucket{Low: low, High: b.bound * scale, Count: c.increase(b, reset) - below}
		if math.IsInf(b.bound, 1) {
			bucket.High = 0
		}
		if bucket.Count > 0 {
			h.Buckets, below = append(h.Buckets, bucket), below+bucket.Count
		}
		if low = b.bound * scale; bucket.High == 0 {
			break
		}
	}
	return h
}

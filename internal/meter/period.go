package meter

// Never is later than any time of a run, and far from overflowing.
const Never Micros = 1 << 60

// A Period is a stretch of the run's clock, with both its ends.
type Period struct {
	From  Micros `json:"from_us"`
	Until Micros `json:"until_us"`
}

// Length is negative if the period ends before it begins.
func (s Period) Length() Micros { return s.Until - s.From }

func (s Period) contains(t Micros) bool { return s.From <= t && t <= s.Until }

func (s Period) overlap(other Period) Micros {
	return max(0, min(s.Until, other.Until)-max(s.From, other.From))
}

// part returns one of count equal parts.
func (s Period) part(i, count int) Period {
	edge := func(i int) Micros { return s.From + Micros(float64(s.Length())*float64(i)/float64(count)) }
	return Period{edge(i), edge(i + 1)}
}

// index returns which of count equal parts holds a time in the period.
func (s Period) index(t Micros, count int) int {
	return int(float64(count) * float64(t-s.From) / float64(s.Length()+1))
}

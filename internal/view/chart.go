package view

import (
	"math"
	"slices"
	"strconv"
)

// A Chart is a panel of a page's time series. Its lines share the times of whatever holds it.
type Chart struct {
	Title string `json:"title"`
	// Unit is "share" for values from 0 to 1, and empty for a count.
	Unit  string `json:"unit"`
	Lines []Line `json:"series"`
}

// A Line is one series of a Chart.
type Line struct {
	Name string `json:"name"`
	// Color is a place in the charts' palette.
	Color  int    `json:"color"`
	Shape  string `json:"shape"`
	Values Values `json:"values"`
	// Times picks a list of times, where the holder has several.
	Times int `json:"times"`
}

// The shapes of a Line.
const (
	Solid  = "line"
	Dashed = "dashed"
	Dotted = "dotted"
	Bars   = "block"
)

// The places of colours in the charts' palette, by name.
const (
	Blue = iota
	Amber
	Teal
	Violet
	Grey
	Red
)

// Values are a series, with NaN where there is none. In JSON that is null.
type Values []float64

// Gaps returns n values that are all missing.
func Gaps(n int) Values { return slices.Repeat(Values{math.NaN()}, n) }

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	const digits = 7
	text := []byte{'['}
	for i, value := range v {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(value) || math.IsInf(value, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, 'g', digits, 64)
		}
	}
	return append(text, ']'), nil
}

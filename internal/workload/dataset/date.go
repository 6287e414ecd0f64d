package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A dateReader reads dates with times, in the spellings of programs and of spreadsheets.
type dateReader struct {
	seen bool
	// layout is the last that fitted, which nearly always fits the next.
	layout  dateLayout
	layouts []dateLayout
	// order is that of day and month, once a date has shown it. Until then, dates that fit
	// both are read with the month first, and doubtful is the first of them.
	order    dateOrder
	doubtful string
	// inDoubt is set if the last date read was such a one.
	inDoubt bool
}

type dateOrder uint8

const (
	eitherOrder dateOrder = iota
	monthFirst
	dayFirst
)

type dateLayout struct {
	text  string
	order dateOrder
}

func dateLayouts() []dateLayout {
	var layouts []dateLayout
	for _, date := range []dateLayout{
		{text: "2006-1-2"}, {text: "2006/1/2"}, {text: "2006.1.2"}, {text: "2.1.2006"},
		{text: "2 Jan 2006"}, {text: "2 January 2006"}, {text: "2-Jan-2006"}, {text: "Mon, 2 Jan 2006"},
		{text: "Jan 2, 2006"}, {text: "January 2, 2006"},
		{"1/2/2006", monthFirst}, {"2/1/2006", dayFirst}, {"1-2-2006", monthFirst}, {"2-1-2006", dayFirst},
	} {
		// Go reads a fraction after the seconds without being told.
		for _, clock := range []string{" 15:04:05", "T15:04:05", ", 15:04:05", " 3:04:05 PM", ", 3:04:05 PM"} {
			for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " Z0700 UTC"} {
				layouts = append(layouts, dateLayout{date.text + clock + zone, date.order})
			}
		}
	}
	return layouts
}

func (d *dateReader) read(stamp *value) (instant, error) {
	text := strings.TrimSpace(string(stamp.data))
	t, err := time.Parse(d.layout.text, text)
	if err != nil || !d.seen {
		if t, err = d.search(narrowed(stamp.data)); err != nil {
			return 0, stamp.mustBe(err.Error())
		}
	}
	d.seen, d.inDoubt = true, false
	_, offset := t.Zone()
	switch {
	case t.Year() < 1970 || t.Year() > 2095:
		return 0, stamp.mustBe("a date from 1970 to 2095")
	case d.layout.order == eitherOrder, d.order != eitherOrder:
	case t.Day() > 12:
		d.order = d.layout.order
	case offset != 0:
		return 0, doubtError(text)
	default:
		d.inDoubt, d.doubtful = true, cmp.Or(d.doubtful, text)
	}
	return instant(t.UnixNano()), nil
}

// search tries every layout that the dates so far allow.
func (d *dateReader) search(text string) (time.Time, error) {
	if d.layouts == nil {
		d.layouts = dateLayouts()
	}
	for _, layout := range d.layouts {
		if layout.order != eitherOrder && d.order != eitherOrder && layout.order != d.order {
			continue
		}
		if t, err := time.Parse(layout.text, text); err == nil {
			d.layout = layout
			return t, nil
		}
	}
	if d.seen {
		return time.Time{}, errors.New("a date and time like those before it")
	}
	return time.Time{}, errors.New("a number, or a date and time with seconds such as 2024-05-31 14:30:00")
}

// settle corrects the dates that were read before their order was known. If none showed it,
// the order does not matter as long as they all fall on one day.
func (d *dateReader) settle(entries []entry) error {
	const day = instant(24 * time.Hour)
	doubted := slices.IndexFunc(entries, func(e entry) bool { return e.traits.has(traitDateInDoubt) })
	if doubted < 0 {
		return nil
	}
	for i := range entries {
		switch e := &entries[i]; {
		case d.order == eitherOrder && e.traits.has(traitTimed) && e.at/day != entries[doubted].at/day:
			return errorAt(int(entries[doubted].line), "%w", doubtError(d.doubtful))
		case d.order == dayFirst && e.traits.has(traitDateInDoubt):
			t := time.Unix(0, int64(e.at)).UTC()
			e.at = instant(time.Date(t.Year(), time.Month(t.Day()), int(t.Month()), 0, 0, 0, 0, time.UTC).UnixNano()) + e.at%day
		}
	}
	return nil
}

func doubtError(date string) error {
	return fmt.Errorf("%s may have the day or the month first; write dates as 2024-05-31", quote(date))
}

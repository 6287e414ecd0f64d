package top

import (
	"math"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
)

func TestFormats(t *testing.T) {
	for _, c := range []struct {
		write format
		value float64
		width int
		want  string
	}{
		{count, 0, 4, "0"}, {count, 1234, 5, "1,234"}, {count, 1234, 4, "1234"}, {count, 12345, 4, "12k"},
		{rate, 0.6, 6, "0.600"}, {rate, 1_234_567, 6, "1.23M"}, {rate, 999_999, 5, "1000k"}, {rate, 2e15, 6, "2000T"},
		{latency, 0.25, 6, "0.25ms"}, {latency, 32.14, 6, "32.1ms"}, {latency, 999.6, 6, "1.00s"}, {latency, 0.0004, 6, "<1ms"},
		{percent, 0, 4, "0%"}, {percent, 0.004, 4, "<1%"}, {percent, 0.999, 4, "99%"}, {percent, 1, 4, "100%"},
	} {
		equal(t, c.want, c.write(c.value, c.width), c.want)
	}
}

func TestPlotsTellAGapFromZero(t *testing.T) {
	gap := math.NaN()
	equal(t, "sparkline", sparkline([]float64{gap, 0, 0.001, 50, 100}), " ▁▂▄▇")
	equal(t, "area", area([]float64{gap, gap, 0, 0, gap, 4, 7, 7}, 7, 2), []string{"  ⢀⣿", " ⣀⢸⣿"})
}

func FuzzTextKeepsToItsWidth(f *testing.F) {
	for _, seed := range []string{"", "plain text", "通义千问-32B", "e\u0301👩‍👩‍👧🇯🇵", "\x1b[2J\xff", "\u0600"} {
		f.Add(seed, uint8(7))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		width := 2 + int(size%40)
		text = printable(text)
		for _, l := range append(wrap(plain, text, width), plain.of(shorten(text, width)), plain.of(text)) {
			if got := l.left(width).String() + "|"; ansi.StringWidth(got) != width+1 || strings.Contains(got, "\x1b") {
				t.Errorf("%q does not fill %d columns", got, width)
			}
		}
	})
}

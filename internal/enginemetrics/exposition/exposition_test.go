package exposition

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const odd = "odd"

func describe(name string, labels []Label, value float64) string {
	return fmt.Sprintf("%s%q %v", name, labels, value)
}

func scan(r io.Reader) (lines []string, err error) {
	s := NewScanner(r)
	for s.Scan() {
		text, value, err := s.Sample()
		if labels, labelErr := ParseLabels(string(text)); err != nil || labelErr != nil {
			lines = append(lines, odd)
		} else {
			lines = append(lines, describe(string(s.Name()), labels, value))
		}
	}
	return lines, s.Err()
}

func TestLines(t *testing.T) {
	long := strings.Repeat("x", 3*maxLine)
	for line, want := range map[string]string{
		"\ufeff a:b\t1.5e+06 \r":            "a:b[] 1.5e+06",
		`a{b="{c}, \"d\"\\\n",} NaN 170000`: `a[{"b" "{c}, \"d\"\\\n"}] NaN`,
		`a { b = "c\d" }+Inf`:               `a[{"b" "c\\d"}] +Inf`,
		`a 1 # {trace="x"} 0.5`:             "a[] 1",
		"# " + long:                         "",
		"":                                  "",
		`a{b="` + long + `"} 1`:             odd,
		"a":                                 odd,
		"a 1,5":                             odd,
		"a 1 b":                             odd,
		"1a 1":                              odd,
		"a-b 1":                             odd,
		`a{b="c} 1`:                         odd,
		`a{b=c} 1`:                          odd,
		`a{b="c" d="e"} 1`:                  odd,
		`{b="c"} 1`:                         odd,
	} {
		got, err := scan(iotest.HalfReader(strings.NewReader(line + "\nnext 2")))
		if diff := cmp.Diff(slices.DeleteFunc([]string{want, "next[] 2"}, func(s string) bool { return s == "" }), got); err != nil || diff != "" {
			t.Errorf("%.50q: error %v; (-want +got):\n%s", line, err, diff)
		}
	}
}

func TestALineCutByAnErrorIsNotRead(t *testing.T) {
	got, err := scan(io.MultiReader(strings.NewReader("a 1\nb 12"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !slices.Equal(got, []string{"a[] 1"}) || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, %v", got, err)
	}
}

func randomPage(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var page strings.Builder
	for range 1 + random.IntN(10) {
		page.WriteString(pick("", "", "\n", "# a comment {\n", " ") + pick("a", "vllm:b_total", "_c9", "D_E"))
		if random.IntN(4) > 0 {
			var labels []string
			for i := range random.IntN(4) {
				var value string
				for range random.IntN(6) {
					value += pick("x", " ", ",", "{", "}", "=", "#", `\\`, `\"`, `\n`, "n", "é", "模", "\t")
				}
				labels = append(labels, fmt.Sprintf(`l%d%s"%s"`, i, pick("=", " = "), value))
			}
			page.WriteString("{" + strings.Join(labels, pick(",", ", ")) + pick("", strings.Repeat(",", min(len(labels), 1))) + "}")
		}
		value := pick("0", "-3", "1.0", ".5", "1.5e+06", "NaN", "+Inf", "-Inf", fmt.Sprint(math.Exp(50*random.NormFloat64())))
		page.WriteString(pick(" ", "\t", "  ") + value + pick("", "", " 1700000000000", " -5") + "\n")
	}
	return page.String()
}

func TestAgreesWithPrometheus(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		page := randomPage(random)
		parser := expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(page))
		if err != nil {
			t.Fatalf("%v in\n%s", err, page)
		}
		var want []string
		for name, family := range families {
			for _, metric := range family.GetMetric() {
				var labels []Label
				for _, pair := range metric.GetLabel() {
					labels = append(labels, Label{pair.GetName(), pair.GetValue()})
				}
				want = append(want, describe(name, labels, metric.GetUntyped().GetValue()))
			}
		}
		got, err := scan(strings.NewReader(page))
		slices.Sort(got)
		if slices.Sort(want); err != nil || !slices.Equal(got, want) {
			t.Fatalf("error %v in\n%s\n(-theirs +ours):\n%s", err, page, cmp.Diff(want, got))
		}
	}
}

// However odd a line is, and however the bytes arrive, the next line is read.
func FuzzScanner(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5 {
		f.Add(randomPage(random))
	}
	f.Fuzz(func(t *testing.T, page string) {
		page += "\nlast 1"
		whole, err := scan(strings.NewReader(page))
		split, _ := scan(iotest.OneByteReader(strings.NewReader(page)))
		if err != nil || !slices.Equal(whole, split) || whole[len(whole)-1] != "last[] 1" {
			t.Errorf("error %v; whole %q; split %q", err, whole, split)
		}
	})
}

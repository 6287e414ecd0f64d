package top

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"tokenmeter/internal/enginemetrics"
)

func TestGoldenScreens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, fleet()...)
		golden(t, "connecting-80x24", v.text())
		golden(t, "table-80x24", v.wait(45*time.Second).text())
		golden(t, "table-120x32", v.resize(120, 32).text())
		golden(t, "table-200x50", v.resize(200, 50).text())
		golden(t, "detail-120x40", v.resize(120, 40).keys(tea.KeyEnter).text())
		golden(t, "caveats-80x24", v.resize(80, 24).keys(tea.KeyRight, tea.KeyRight).text())
		golden(t, "help-80x24", v.keys('?').text())
		golden(t, "dead-80x24", v.keys(tea.KeyEscape, tea.KeyEscape, tea.KeyDown).text())
		golden(t, "gpus-80x24", v.keys(tea.KeyEnd, tea.KeyEnter).text())
		golden(t, "small-40x10", v.resize(40, 10).text())

		var table strings.Builder
		if err := WriteTable(&table, v.given, v.now); err != nil {
			t.Fatal(err)
		}
		golden(t, "plain", table.String())
	})
}

func TestEveryPageFitsEverySize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, append(fleet(), &fake{page: still(`sglang:num_running_reqs{engine_type="prefill"} 1e18`)})...).wait(45 * time.Second)
		for i, width := range []int{1, 2, 79, 80, 81, 87, 95, 104, 133, 161, 250, 700} {
			v.resize(width, []int{24, 1, 23, 24, 25, 61}[i%6]).keys(tea.KeyHome)
			for range v.rows {
				for _, key := range []rune{tea.KeyEnter, '?', tea.KeyEscape, tea.KeyEscape, tea.KeyDown} {
					v.keys(key).text()
				}
			}
		}
	})
}

func TestSortingPutsMissingLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := func(n int) *fake { return &fake{page: still(fmt.Sprint("vllm:num_requests_running ", n))} }
		v := watch(t, &fake{page: still("")}, running(2), running(0), running(10)).wait(time.Second)
		targets := func() (order []int) {
			for _, r := range v.rows {
				order = append(order, r.id.target)
			}
			return order
		}
		v.keys('s', 's', 's').shows("▼RUN")
		equal(t, "by running", targets(), []int{3, 1, 2, 0})
		v.keys('r').shows("▲RUN")
		equal(t, "reversed", targets(), []int{2, 1, 3, 0})
		v.keys(tea.KeyLeft, tea.KeyLeft, tea.KeyLeft).hides("▲", "▼")
		equal(t, "as given", targets(), []int{0, 1, 2, 3})
	})
}

func TestTheCursorFollowsItsRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rising := &fake{page: func(second int) string { return fmt.Sprint("vllm:num_requests_running ", second) }}
		v := watch(t, &fake{page: counting}, rising).wait(time.Second).keys('s', 's', 's', tea.KeyDown).shows("▸● gpu1")
		equal(t, "the cursor", v.wait(5*time.Second).shows("▸● gpu1").cursor, 0)
	})
}

func TestScrolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fakes []*fake
		for range 100 {
			fakes = append(fakes, &fake{page: counting})
		}
		v := watch(t, fakes...).wait(2*time.Second).shows("100 up", "Running 200", "rows 1-11 of 100", "╭ Output tok/s 100")
		v.keys(tea.KeyUp, tea.KeyPgDown).shows("▸● gpu11:", "rows 2-12 of 100").hides("gpu0:")
		v.keys(tea.KeyEnd, tea.KeyDown).shows("▸● gpu99:", "rows 90-100 of 100")
		v.resize(80, 60).shows("▸● gpu99:", "rows 66-100 of 100")
		v.resize(80, 24).keys(tea.KeyEnter).hides("vllm:num").keys(tea.KeyEnd).shows("gpu99:", "vllm:num_requests_running")
	})
}

func TestPauseFreezesOnlyTheScreen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, &fake{page: during(0, 10, counting)}).wait(5 * time.Second).keys(tea.KeySpace).shows("PAUSED")
		frozen := v.text()
		equal(t, "the paused screen", v.wait(time.Minute).text(), frozen)
		v.keys('p').wait(0).shows("down 55s").hides("PAUSED")
	})
}

func TestASilentTargetShowsNoStaleFigure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hanging := &fake{page: counting, delay: func(second int) time.Duration { return time.Duration(second/5) * 5 * time.Second }}
		v := watch(t, hanging).wait(5*time.Second).shows("1 up", "Running 2")
		v.wait(3*time.Second).shows("1 late", "no answer for 4s", "Running -").hides("tok/s 100")
	})
}

func TestAServersTextCannotSteerTheTerminal(t *testing.T) {
	const hostile = "a\x1b]0;title\a\x1b[2J\u009b31m\r\u202e👩‍👩‍👧❤️\xff"
	style := regexp.MustCompile("\x1b\\[[0-9;]*m")
	synctest.Test(t, func(t *testing.T) {
		v := watch(t,
			&fake{page: still(`nv_inference_request_success{model="` + hostile + `"} 1` + "\n" + `nv_gpu_power_usage{gpu_uuid="` + hostile + `"} 1`)},
			&fake{url: hostile, failure: enginemetrics.Scrape{State: enginemetrics.Off, Problem: strings.Repeat(hostile, 20)}},
		).wait(3*time.Second).resize(100, 50)
		var shown strings.Builder
		for _, key := range []rune{tea.KeyDown, tea.KeyEnter, tea.KeyLeft} {
			v.keys(key).shows("title")
			shown.WriteString(style.ReplaceAllString(v.View().Content, ""))
		}
		if err := WriteTable(&shown, v.given, v.now); err != nil {
			t.Fatal(err)
		}
		if strings.ContainsAny(shown.String(), "\x1b\a\r\u009b\u202e") {
			t.Errorf("a control character in %q", &shown)
		}
	})
}

func TestWithoutColourTheTextIsTheSame(t *testing.T) {
	const foreground = "\x1b[38;"
	synctest.Test(t, func(t *testing.T) {
		v := watch(t, fleet()...).wait(45 * time.Second)
		coloured := v.View().Content
		v.color = false
		bare := v.View().Content
		equal(t, "colour", []bool{strings.Contains(coloured, foreground), strings.Contains(bare, foreground)}, []bool{true, false})
		equal(t, "text", ansi.Strip(bare), ansi.Strip(coloured))
	})
}

func TestShowEndsCleanly(t *testing.T) {
	for name, keys := range map[string]string{"q": "q", "Ctrl-C": "\x03", "a signal": ""} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if keys == "" {
				cancel()
			}
			board := NewBoard([]Scraper{&fake{}}, Options{Interval: time.Second, Window: time.Second})
			if err := Show(ctx, board, Terminal{In: strings.NewReader(keys), Out: &bytes.Buffer{}}); err != nil {
				t.Error(err)
			}
		})
	}
}

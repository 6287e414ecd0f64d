package top

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/enginemetrics"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name+".txt")
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; if that is meant, run with -update (-want +got):\n%s", path, diff)
	}
}

// A fake is a target whose page depends on the seconds since the start. With an empty
// page it is down.
type fake struct {
	url  string
	page func(second int) string
	// delay may be nil. failure, if set, is what every scrape gives.
	delay   func(second int) time.Duration
	failure enginemetrics.Scrape
	rest    time.Duration

	reader  *enginemetrics.Reader
	start   time.Time
	scraped []time.Duration
}

func (f *fake) URL() string  { return f.url }
func (f *fake) Page() string { return f.url }

func (f *fake) Scrape(ctx context.Context) (s enginemetrics.Scrape) {
	f.scraped = append(f.scraped, time.Since(f.start))
	second := int(time.Since(f.start) / time.Second)
	if f.delay != nil {
		sleepUntil(ctx, time.Now().Add(f.delay(second)))
	}
	switch {
	case f.failure.State != "":
		s = f.failure
	case f.page(second) == "":
		s.State, s.Problem = enginemetrics.Down, "dial tcp 10.0.0.4:8000: connect: connection refused; check that the server is running"
	default:
		var err error
		if s.Sample, err = f.reader.Read(strings.NewReader(f.page(second)+"\n"), time.Now()); err != nil {
			panic(err)
		}
		s.State = enginemetrics.Up
	}
	s.URL, s.At, s.Rest = f.url, time.Now(), f.rest
	return s
}

func still(page string) func(int) string { return func(int) string { return page } }

func during(from, to int, page func(int) string) func(int) string {
	return func(second int) string {
		if second < from || second >= to {
			return ""
		}
		return page(second)
	}
}

// counting is a page that gains 100 output tokens a second.
func counting(second int) string {
	return fmt.Sprintf("vllm:num_requests_running{model_name=\"m\"} 2\nvllm:generation_tokens_total{model_name=\"m\"} %d", 100*second)
}

// newBoard must be called in a synctest bubble. Its readers clean no text, so that the
// screen's own guard is what is tested.
func newBoard(t *testing.T, fakes ...*fake) *Board {
	t.Helper()
	table, err := enginemetrics.NewTable(nil)
	if err != nil {
		t.Fatal(err)
	}
	var targets []Scraper
	for i, f := range fakes {
		if f.url == "" {
			f.url = fmt.Sprintf("http://gpu%d:8000", i)
		}
		f.reader, f.start = enginemetrics.NewReader(table, func(text string) string { return text }), time.Now()
		targets = append(targets, f)
	}
	return NewBoard(targets, Options{Interval: time.Second, Window: 10 * time.Second})
}

// A viewer has a dashboard open on a Board that is being watched.
type viewer struct {
	*dashboard
	t *testing.T
}

func watch(t *testing.T, fakes ...*fake) viewer {
	t.Helper()
	board := newBoard(t, fakes...)
	// The first screen is made before any scrape can end.
	v := viewer{newDashboard(board, true, time.Now().UTC()), t}.resize(leastWidth, leastHeight)
	go board.Watch(t.Context())
	return v
}

func (v viewer) wait(d time.Duration) viewer {
	time.Sleep(d)
	synctest.Wait()
	v.Update(tick(time.Now().UTC()))
	return v
}

func (v viewer) resize(width, height int) viewer {
	v.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return v
}

func (v viewer) keys(keys ...rune) viewer {
	for _, key := range keys {
		v.Update(tea.KeyPressMsg{Code: key})
	}
	return v
}

// text returns the screen without its styles, having checked that it fills the terminal exactly.
func (v viewer) text() string {
	v.t.Helper()
	lines := strings.Split(ansi.Strip(v.View().Content), "\n")
	if len(lines) != v.height {
		v.t.Errorf("%d lines on a terminal of %dx%d", len(lines), v.width, v.height)
	}
	for i, l := range lines {
		if ansi.StringWidth(l) != v.width || ansi.StringWidthWc(l) != v.width {
			v.t.Errorf("on a terminal of %dx%d, a line is of another width: %q", v.width, v.height, l)
		}
		lines[i] = strings.TrimRight(l, " ")
	}
	return strings.Join(lines, "\n") + "\n"
}

func (v viewer) shows(phrases ...string) viewer {
	v.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(v.text(), phrase) {
			v.t.Errorf("no %q in:\n%s", phrase, v.text())
		}
	}
	return v
}

func (v viewer) hides(phrases ...string) viewer {
	v.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(v.text(), phrase) {
			v.t.Errorf("found %q in:\n%s", phrase, v.text())
		}
	}
	return v
}

// fleet has a target of every kind that the screens treat in a way of its own.
func fleet() []*fake {
	busy := func(second int) string {
		if second >= 20 && second < 26 {
			return ""
		}
		return strings.ReplaceAll(fmt.Sprintf(`vllm:num_requests_running{M} %d
vllm:num_requests_waiting{M} %d
vllm:kv_cache_usage_perc{M} %g
vllm:prompt_tokens_total{M} %d
vllm:generation_tokens_total{M} %d
vllm:request_success_total{M} %[6]d
vllm:num_preemptions_total{M} 0
vllm:time_to_first_token_seconds_bucket{M,le="0.1"} %[7]d
vllm:time_to_first_token_seconds_bucket{M,le="0.5"} %[8]d
vllm:time_to_first_token_seconds_bucket{M,le="+Inf"} %[6]d
vllm:time_to_first_token_seconds_sum{M} %[9]d
vllm:time_to_first_token_seconds_count{M} %[6]d
vllm:inter_token_latency_seconds_sum{M} 0
vllm:inter_token_latency_seconds_count{M} 0`,
			min(second, 32), max(0, second-32), float64(second)/50, 12_000*second, 20*second*second, 20*second, 5*second, 19*second, 6*second),
			"{M", `{model_name="meta-llama/Llama-3.1-70B-Instruct"`)
	}
	small := func(second int) string {
		return fmt.Sprintf("llamacpp:requests_processing 0\nllamacpp:requests_deferred 0\nllamacpp:prompt_tokens_total %d\n"+
			"llamacpp:tokens_predicted_total %d\nllamacpp:requests_odd{", 50*(second%30), 9*(second%30))
	}
	var gpus string
	for i := range 2 {
		for name, value := range map[string]int{"POWER_USAGE": 310, "GPU_UTIL": 97 - 40*i, "FB_USED": 73728, "FB_FREE": 8192} {
			gpus += fmt.Sprintf("DCGM_FI_DEV_%s{gpu=\"%d\",UUID=\"GPU-5e1f%[2]d\"} %d\n", name, i, value)
		}
	}
	return []*fake{
		{page: busy},
		{page: still("sglang:num_running_reqs{model_name=\"通义千问-32B\"} 3\nsglang:token_usage 0.004\nsglang:gen_throughput 74.1")},
		{page: small},
		{page: during(0, 30, counting)},
		{failure: enginemetrics.Scrape{State: enginemetrics.Off, Problem: "no metrics (HTTP 501): start llama-server with --metrics"}},
		{url: "http://gpu0:9400/metrics", page: still(gpus)},
	}
}

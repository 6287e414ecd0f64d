package cli_test

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"tokenmeter/internal/meter"
	"tokenmeter/test/maderun"
)

// madeRun takes so many milliseconds for a token, and 0.4 more for each stream.
func madeRun(t *testing.T, folder string, step int, changes ...func(*maderun.Server)) string {
	t.Helper()
	s := maderun.Server{Step: time.Duration(step) * time.Millisecond, PerStream: 400 * time.Microsecond, Streams: []int{1, 4, 16, 64}, Output: 16}
	for _, change := range changes {
		change(&s)
	}
	dir := filepath.Join(t.TempDir(), folder)
	if err := s.Write(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

func runWith(t *testing.T, text string) func(*maderun.Server) {
	t.Helper()
	objectives, err := meter.ParseObjectives(text)
	if err != nil {
		t.Fatal(err)
	}
	return func(s *maderun.Server) { s.Objectives = objectives }
}

func TestRankGivesTheFiguresOfItsFormulas(t *testing.T) {
	fast := madeRun(t, "a", 4, func(s *maderun.Server) {
		s.Labels, s.GPUCount, s.CostPerHour = map[string]string{"name": "tp2", "dtype": "fp8"}, 2, 4
	})
	out := tokenmeter(t, "rank", fast, madeRun(t, "one", 12), "--slo", "tpot<22ms", "--gpu-count", "1", "--json").exits(0).stdout
	hasJSON(t, out, "best", `"one"`, "runs.#.name", `["tp2","one"]`, "runs.0.labels.dtype", `"fp8"`, "runs.1.labels", "{}",
		"runs.1.points.#.met", "[true,true,true,false]", "runs.1.points.#.frontier", "[false,false,true,true]",
		"runs.1.points.0.cost_per_million_output_tokens", "null")
	const throughput = 16 * 16 / (0.05 + 15*0.0104)
	for key, want := range map[string]float64{
		"output_tokens_per_s_per_gpu": throughput / 2, "tokens_per_s_per_user": 1000 / 10.4, "cost_per_million_output_tokens": 4e6 / 3600 / throughput,
	} {
		if got := gjson.Get(out, "runs.0.points.2."+key).Num; math.Abs(got/want-1) > 0.02 {
			t.Errorf("%s is %g, want %g", key, got, want)
		}
	}
}

func TestRankJudgesEveryRunByTheSameObjectives(t *testing.T) {
	loose, tight := madeRun(t, "loose", 12, runWith(t, "tpot<100ms")), madeRun(t, "tight", 8, runWith(t, "tpot<11ms"))
	tokenmeter(t, "rank", loose, tight).exits(2, "different objectives", "--slo")
	hasJSON(t, tokenmeter(t, "rank", loose, tight, "--slo", "none", "--json").exits(0).stdout, "best", `"tight"`, "runs.0.points.0.met", "null")
	hasJSON(t, tokenmeter(t, "rank", madeRun(t, "plain", 12), tight, "--json").exits(0).stdout, "objectives", `"tpot\u003c11ms"`,
		"runs.#.points.#.met", "[[false,false,false,false],[true,true,false,false]]")

	// Here about 70% of the requests on 16 streams keep the limit, which only the records can tell.
	for share, met := range map[string]string{"0.55": "true", "0.85": "false"} {
		out := tokenmeter(t, "rank", tight, "--slo", "tpot<14.58ms", "--slo-share", share, "--json").exits(0).stdout
		hasJSON(t, out, "runs.0.points.2.met", met)
	}
}

func TestRankReadsOnlyTheSummaryWhereThatWillDo(t *testing.T) {
	whole, killed := madeRun(t, "whole", 8), madeRun(t, "killed", 12)
	if err := errors.Join(os.Remove(filepath.Join(whole, "records.jsonl")), os.Remove(filepath.Join(killed, "summary.json"))); err != nil {
		t.Fatal(err)
	}
	hasJSON(t, tokenmeter(t, "rank", whole, killed, whole+"/", "--slo", "tpot<25ms", "--json").exits(0).stdout, "best", `"whole"`, "runs.#", "2")
	hasJSON(t, tokenmeter(t, "rank", whole, killed, "new="+whole, "--json").exits(0).stdout, "runs.#.name", `["new","killed"]`)
}

func TestRankJudgesAReleasedRunByTodaysVerdict(t *testing.T) {
	dir := format1(t)("run")
	reported := tokenmeter(t, "report", dir, "--json").stdout
	ranked := tokenmeter(t, "rank", dir, "--json").exits(0).stdout
	hasJSON(t, ranked, "runs.0.points.#.trustworthy", gjson.Get(reported, "stages.#.verdict.trustworthy").Raw,
		"runs.0.points.#.output_tokens_per_s", gjson.Get(reported, "stages.#.output_tokens_per_s").Raw)
}

func TestRankNamesWhatIsNotARun(t *testing.T) {
	run := madeRun(t, "a", 8)
	for _, content := range []string{"", "notes", `{"a": 1}`, "[1]", `{"completed": 4, "output_throughput": 1}`, tokenmeter(t, "report", run, "--json").stdout} {
		path := writeFile(t, content)
		tokenmeter(t, "rank", run, path).exits(2, path+" is not a run")
		tokenmeter(t, "compare", run, path).exits(2, path+" is not a run")
	}
	tokenmeter(t, "rank", t.TempDir()).exits(2, "is not a run folder")
	tokenmeter(t, "rank", run, "--trend", "commit").exits(2, "has no label commit")
	tokenmeter(t, "rank", run, "--axis", "itl").exits(2, "--axis")
	tokenmeter(t, "rank", run, "--gpu-count", "b=2").exits(2, `no run is named "b"`)
	tokenmeter(t, "rank", run, "--per", "cost").exits(2, "a has no cost")
	tokenmeter(t, "rank", run, "--slo", "none", "--slo-share", "0.9").exits(2, "add --slo")
}

func TestRankKeepsLabelsAsText(t *testing.T) {
	const hostile = "=1+1|<script>&]]>\x1b[2J\uffff[x](http://a.invalid)"
	var args []string
	for i, name := range []string{hostile, "b"} {
		args = append(args, madeRun(t, "run", 8+8*i, func(s *maderun.Server) {
			s.Labels, s.Started = map[string]string{"name": name, hostile: name, "commit": name}, time.Unix(int64(i), 0)
		}))
	}
	for _, trend := range []string{"", "commit"} {
		format := func(name string) string {
			out := tokenmeter(t, append([]string{"rank", "--format", name, "--trend=" + trend}, args...)...).exits(0).stdout
			lacks(t, out, "\x1b[2J")
			contains(t, out, "=1+1")
			return out
		}
		format("text")
		format("json")
		lacks(t, format("html"), "|<script>")
		markdown := format("markdown")
		for i, part := range strings.Split(markdown, "`") {
			if i%2 == 0 {
				lacks(t, part, "<script>", "[x]")
			}
		}
		if rows, err := csv.NewReader(strings.NewReader(format("csv"))).ReadAll(); err != nil || len(rows) != 9 || !strings.HasPrefix(rows[1][0], "'=") {
			t.Errorf("the CSV is %q, %v", rows, err)
		}
		for picture := xml.NewDecoder(strings.NewReader(format("svg"))); ; {
			token, err := picture.Token()
			if errors.Is(err, io.EOF) {
				break
			}
			if element, _ := token.(xml.StartElement); err != nil || element.Name.Local == "script" {
				t.Fatalf("the SVG has %v, %v", token, err)
			}
		}
	}
}

// toolFile is one that the real tool wrote, with some keys changed.
func toolFile(t *testing.T, name string, changes ...any) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "compat", "testdata", name))
	for i := 0; i < len(changes) && err == nil; i += 2 {
		data, err = sjson.SetBytes(data, changes[i].(string), changes[i+1])
	}
	if err != nil {
		t.Fatal(err)
	}
	return writeFile(t, string(data))
}

func TestAnotherToolsFileProvesNoWinByAHair(t *testing.T) {
	old := toolFile(t, "vllm.json")
	for throughput, best := range map[float64]string{113: "null", 160: `"new"`} {
		out := tokenmeter(t, "rank", old, toolFile(t, "vllm.json", "label", "new", "output_throughput", throughput), "--slo", "ttft<1s", "--json").exits(0).stdout
		hasJSON(t, out, "best", best, "runs.0.name", `"old"`, "runs.0.gpu_count", "2", "runs.0.labels.commit", `"abc"`, "runs.0.points.0.met", "true")
	}
	hasJSON(t, tokenmeter(t, "rank", old, "--slo", "stall<1s", "--json").exits(0).stdout, "best", "null", "runs.0.points.0.met", "null")

	gate := []string{"--fail-on", "tpot.p50>+3%"}
	tokenmeter(t, append([]string{"compare", old, old}, gate...)...).exits(0)
	tokenmeter(t, append([]string{"compare", old, toolFile(t, "vllm.json", "median_tpot_ms", 26.5)}, gate...)...).exits(4, "cannot judge")
	tokenmeter(t, append([]string{"compare", old, toolFile(t, "vllm.json", "median_tpot_ms", 35)}, gate...)...).exits(3)
}

func TestCompareSetsLikeAgainstLikeAcrossTools(t *testing.T) {
	ours := madeRun(t, "ours", 25, func(s *maderun.Server) { s.PerStream, s.Input, s.Streams = 0, 100, []int{1, 8} })
	verdict := func(out, metric string) string { return gjson.Get(out, `#(metric=="`+metric+`").verdict`).Str }

	// GuideLLM's own time per output token is 36 ms, since it includes the first.
	r := tokenmeter(t, "compare", toolFile(t, "guidellm.json"), ours, "--json", "--strict=false").exits(0)
	if got := gjson.Get(r.stdout, `#(metric=="tpot.p50")#.change`).Array(); len(got) != 2 || math.Abs(got[0].Num)+math.Abs(got[1].Num) > 0.05 {
		t.Errorf("TPOT changed by %v, want two stages with none", got)
	}
	contains(t, r.stderr, "does not show its noise", "only A has it")

	roleCounted := toolFile(t, "vllm-chat.json", "mean_itl_ms", 23.44)
	out := tokenmeter(t, "compare", roleCounted, toolFile(t, "vllm-chat.json"), "--json").exits(0).stdout
	if ttft, e2e := verdict(out, "ttft.p50"), verdict(out, "e2e.p50"); ttft != "unlike" || e2e != "same" {
		t.Errorf("TTFT is %s, and the whole time %s", ttft, e2e)
	}

	// AIPerf held 77% of its streams, so a steady run's 28% more is no gain.
	steady := madeRun(t, "steady", 39, func(s *maderun.Server) { s.PerStream, s.Input, s.Streams = 0, 91, []int{4} })
	if got := verdict(tokenmeter(t, "compare", toolFile(t, "aiperf.json"), steady, "--json").exits(0).stdout, "output_tokens_per_s"); got == "better" || got == "" {
		t.Errorf("the throughput is %q", got)
	}
}

package cli_test

import (
	"context"
	"encoding/xml"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tokenmeter/internal/meter"
)

// casesIn gives each case of a JUnit report as its name and, unless it passed, how it came out.
func casesIn(t *testing.T, document string) string {
	t.Helper()
	var report struct {
		Cases []struct {
			Name     string                       `xml:"name,attr"`
			Children []struct{ XMLName xml.Name } `xml:",any"`
		} `xml:"testsuite>testcase"`
	}
	if err := xml.Unmarshal([]byte(document), &report); err != nil {
		t.Fatalf("%v in:\n%s", err, document)
	}
	var cases []string
	for _, c := range report.Cases {
		for _, child := range c.Children {
			if child.XMLName.Local != "system-out" {
				c.Name += ": " + child.XMLName.Local
			}
		}
		cases = append(cases, c.Name)
	}
	return strings.Join(cases, "; ")
}

func junitPath(t *testing.T) string { return filepath.Join(t.TempDir(), "new", "junit.xml") }

func junitAt(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantCases(t *testing.T, document, want string) {
	t.Helper()
	if got := casesIn(t, document); got != want {
		t.Errorf("the cases are %q, want %q, in:\n%s", got, want, document)
	}
}

func TestJUnitOfABenchFollowsItsExitCode(t *testing.T) {
	for _, tc := range []struct {
		flags           string
		fail, interrupt int
		code            int
		cases           string
	}{
		{flags: "--slo e2e<1h --slo-share 0.6", fail: 1, cases: "completes; trustworthy: skipped; e2e<3600000ms"},
		{flags: "--strict", fail: 1, code: 4, cases: "completes; trustworthy: failure"},
		{
			flags: "--slo e2e<1us,ttft<1h --slo-share 0.6", fail: 1, code: 3,
			cases: "completes; trustworthy: skipped; e2e<0.001ms: failure; ttft<3600000ms; every objective at once: failure",
		},
		{fail: 3, code: 1, cases: "completes: error; trustworthy: skipped"},
		{fail: 1, interrupt: 3, code: 130, cases: "completes: error; trustworthy: skipped"},
	} {
		t.Run(tc.flags, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			path := junitPath(t)
			m := (&mock{measured: func(c *call) {
				switch {
				case c.number == tc.interrupt:
					wantCases(t, junitAt(t, path), "completes: error") // as a kill would leave it
					interrupt()
					c.hang()
				case c.number <= tc.fail:
					c.refuse(http.StatusServiceUnavailable, "busy")
				default:
					c.ok()
				}
			}}).start(t)
			args, dir := benchArgs(t, m.url, append(strings.Fields(tc.flags), "--junit", path)...)
			runUntil(ctx, t, args...).exits(tc.code)
			wantCases(t, junitAt(t, path), tc.cases)
			stored := result{t: t, dir: dir}
			wantCases(t, stored.report("junit").stdout, tc.cases)
			lacks(t, stored.files(), path)
		})
	}
}

func TestJUnitIsWrittenIfNothingRan(t *testing.T) {
	refuses := (&mock{answer: refusing(http.StatusBadGateway, "no upstream")}).start(t).url
	for _, tc := range []struct {
		args, says string
		code       int
	}{
		{"bench " + refuses + " --out " + t.TempDir(), "no upstream", 1},
		{"bench " + refuses + " -c many", "many", 2},
		{"bench " + refuses + " --colour red", "unknown flag", 2},
		{"bench " + refuses + " -model=m", "two dashes", 2},
		{"bench --config absent.yaml", "absent.yaml", 2},
		{"capacity " + refuses, "--slo", 2},
		{"compare absent absent", "give the folder", 2},
		{"compare absent", "two run folders", 2},
	} {
		path := junitPath(t)
		tokenmeter(t, append(strings.Fields(tc.args), "--junit", path)...).exits(tc.code, tc.says)
		wantCases(t, junitAt(t, path), "completes: error")
		contains(t, junitAt(t, path), tc.says)
	}
	wantCases(t, tokenmeter(t, "compare", "absent", "absent", "--format", "junit").exits(2).stdout, "completes: error")
}

func TestAJUnitFileThatCannotBeWrittenStopsTheRunBeforehand(t *testing.T) {
	m := new(mock).start(t)
	bench(t, m.url, "--junit", t.TempDir()).exits(2, "--junit", "name another file").leavesNoFolder()
	bench(t, m.url, "--config", writeFile(t, "bench: {junit: a.xml}")).exits(2, "junit")
	m.sawNothing(t)
}

func TestJUnitOfAStoredRun(t *testing.T) {
	objectives, err := meter.ParseObjectives("ttft<100ms")
	if err != nil {
		t.Fatal(err)
	}
	stage := meter.Stage{Concurrency: 1, Searching: meter.ByConcurrency, Objectives: objectives, Share: 0.99}
	passes, fails := storedStage{stage, 600, 2, 50_000, 9000, meter.EndedByCount}, storedStage{stage, 60, 2, 200_000, 9000, meter.Hopeless}
	heavier := fails
	heavier.Concurrency = 2
	search := &meter.Search{Unit: meter.ByConcurrency}
	for want, dir := range map[string]string{
		"completes; capacity is found; trustworthy; ttft<100ms":          storedStages(t, search, passes, heavier, passes, heavier),
		"completes; capacity is found: failure; trustworthy; ttft<100ms": storedStages(t, search, passes),
		"completes: error; trustworthy: failure":                         storedRun(t, 100, 50_000, meter.Killed),
	} {
		wantCases(t, result{t: t, dir: dir}.report("junit").stdout, want)
	}
	contains(t, casesIn(t, result{t: t, dir: storedStages(t, search, fails, fails)}.report("junit").stdout), "capacity is found: failure", "ttft<100ms: failure")
}

func TestJUnitOfAComparisonFollowsItsExitCode(t *testing.T) {
	base, slow := storedRun(t, 100, 50_000, meter.EndedByCount), storedRun(t, 100, 75_000, meter.EndedByCount)
	partial, single := storedRun(t, 100, 75_000, meter.Interrupted), storedRun(t, 1, 60_000, meter.EndedByCount)
	const trusted = "completes; A is trustworthy; B is trustworthy"
	for _, tc := range []struct {
		b, flags string
		code     int
		cases    string
	}{
		{slow, "--fail-on tpot.p50>+10%", 0, trusted + "; tpot.p50>+10%"},
		{slow, "--fail-on tpot.p50>+10%,ttft.p50>+10%", 3, trusted + "; tpot.p50>+10%; ttft.p50>+10%: failure"},
		{single, "--fail-on ttft.p50>+10%", 4, trusted + "; ttft.p50>+10%: failure"},
		{slow, "--fail-on goodput_per_s<-5%", 1, "completes: error; A is trustworthy; B is trustworthy; goodput_per_s<-5%: error"},
		{partial, "", 4, trusted + ": failure"},
		{partial, lenient, 0, trusted + ": skipped"},
	} {
		path := junitPath(t)
		r := tokenmeter(t, slices.Concat([]string{"compare", base, tc.b, "--junit", path, "--format", "junit"}, strings.Fields(tc.flags))...).exits(tc.code)
		wantCases(t, r.stdout, tc.cases)
		wantCases(t, junitAt(t, path), tc.cases)
	}
}

func TestJUnitOfTwoServersInTurns(t *testing.T) {
	path := junitPath(t)
	r := bench(t, startSim(t), "--against", startSim(t), "--repeat", "2", "--fail-on", "failed_share>+50%", "--slo", "e2e<1us", "--junit", path).exits(3)
	contains(t, casesIn(t, junitAt(t, path)), "completes; A is trustworthy", "; failed_share>+50%; B meets its objectives: failure")
	tokenmeter(t, "report", r.dir, "--format", "junit").exits(2, "compare RUN/against RUN")
}

package benchmark

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"tokenmeter/internal/scrub"
	"tokenmeter/internal/sim"
)

// sample returns a value that a field takes.
func sample(f field) string {
	switch f.value.Interface().(type) {
	case bool, *bool:
		return "true"
	case time.Duration, *time.Duration, *Phase, *Pause:
		return "1m30s"
	case float64, *float64, []float64:
		return "0.5"
	case int, *uint64:
		return "7"
	case []int, []Length:
		return "7,9"
	case Length:
		return "2-6"
	case []Class:
		return `"name=a,b",weight=2,think-time=0`
	}
	return "/text"
}

func TestARunLeavesTheKeysOfATuningOut(t *testing.T) {
	s, err := Spec{URL: "localhost", Grid: true, Budget: time.Hour}.resolve(Options{})
	if err != nil {
		t.Fatal(err)
	}
	if command := s.given.recipe(s.target.Secrets).commandLine(); command != "tokenmeter bench localhost" || !slices.Equal(s.warnings, []string{"Only tune heeds grid and budget."}) {
		t.Errorf("it is repeated by %q, with the warnings %q", command, s.warnings)
	}
}

func TestEveryKeyGoesThroughItsTextAndAConfigFile(t *testing.T) {
	var spec Spec
	for f := range fieldsOf(&spec) {
		if choosesMachines(f.key) || slices.Contains([]string{apiKeyKey, againstAPIKeyKey, againstHeaderKey, "out", "json", "dry-run"}, f.key) {
			continue // no saved config holds these
		}
		text := map[string]string{headerKey: "Accept: text/plain", extraKey: "top_k=5", labelKey: "name=a", againstKey: "localhost:8000"}[f.key]
		if text == "" {
			text = sample(f)
		}
		if err := spec.Set(f.key, text); err != nil || !slices.Equal(spec.Get(f.key), []string{text}) {
			t.Errorf("%s: %q became %q (%v)", f.key, text, spec.Get(f.key), err)
		}
	}
	spec.Mode = Capacity
	saved, err := spec.recipe(scrub.Secrets{}).configFile()
	if err != nil {
		t.Fatal(err)
	}
	again, err := configured(t, t.TempDir(), string(saved))
	again.Mode, again.file = Capacity, origin{}
	if err != nil || !reflect.DeepEqual(spec, again) {
		t.Errorf("%v; the Spec changed to %+v through:\n%s", err, again, saved)
	}
}

func TestAValueSetInGoIsRefusedAsATypedOneIs(t *testing.T) {
	for key, c := range map[string]struct {
		spec Spec
		text string
	}{
		"requests":     {Spec{Requests: -1}, "-1"},
		"rate":         {Spec{Rate: []float64{2, 2}}, "2,2"},
		"concurrency":  {Spec{Concurrency: []int{0}}, "0"},
		"duration":     {Spec{Duration: -time.Second}, "-1s"},
		"ramp":         {Spec{Ramp: &Phase{Requests: 5}}, "5"},
		"cancel-share": {Spec{CancelShare: 2}, "2"},
		"classes":      {Spec{Classes: []Class{{Weight: -1}}}, "weight=-1"},
	} {
		c.spec.URL = "localhost"
		typed := new(Spec).Set(key, c.text)
		invalid, ok := errors.AsType[*Error](c.spec.Validate())
		if !ok || typed == nil || invalid.Keys[0] != key || !strings.HasSuffix(invalid.Error(), typed.Error()) {
			t.Errorf("%s: Validate gives %v, and Set %v", key, invalid, typed)
		}
	}
}

func TestAClassWithAnEmptyDatasetDoesNotTakeTheSpecs(t *testing.T) {
	dir := t.TempDir()
	text := `bench: {url: localhost, dataset: p.txt, classes: [{name: a, dataset: "", input-tokens: 20}, {name: b}]}`
	for range 2 { // the second time, as a run saves it
		spec, err := configured(t, dir, text)
		if err != nil {
			t.Fatal(err)
		}
		resolved, err := spec.resolve(Options{})
		if err != nil {
			t.Fatal(err)
		}
		if classes := resolved.load.Workload.Classes; classes[0].Dataset != "" || classes[1].Dataset != spec.Dataset {
			t.Errorf("%s gives %+v", text, classes)
		}
		saved, err := spec.recipe(scrub.Secrets{}).configFile()
		if err != nil {
			t.Fatal(err)
		}
		text = string(saved)
	}
}

func TestAnEmptyClassIsRefusedOnlyWhereItIsTyped(t *testing.T) {
	if err := new(Spec).Set("class", ""); err == nil {
		t.Error("--class '' was taken")
	}
	if err := (Spec{URL: "localhost", Classes: []Class{{}, {Weight: 2}}}).Validate(); err != nil {
		t.Error(err)
	}
}

func TestAnUnknownModeIsRefused(t *testing.T) {
	for _, mode := range []Mode{-1, Demo + 1} {
		spec := Spec{Mode: mode, URL: "localhost"}
		_, commandErr := spec.Command()
		for _, err := range []error{spec.Validate(), commandErr} {
			if _, ok := errors.AsType[*Error](err); !ok {
				t.Errorf("%s gives %v", mode, err)
			}
		}
	}
}

func TestRunsAtOnceNeedNothingToStopTheirFollowers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := Options{Dial: serveInMemory(t, sim.DefaultConfig()), Follow: func(func() Progress) func() { return nil }}
		spec := Spec{URL: "127.0.0.1", Requests: 3, OutputTokens: []Length{Fixed(4)}}
		var runs sync.WaitGroup
		for range 2 {
			runs.Go(func() {
				if result, err := Run(t.Context(), spec, options); err != nil || result.Stages[0].Requests.OK != 3 {
					t.Errorf("%v; the result is %+v", err, result)
				}
			})
		}
		runs.Wait()
	})
}

func TestSetLeavesACopyOfTheSpecAlone(t *testing.T) {
	first, err := configured(t, t.TempDir(), "bench: {gpus: [0, 1, 2], header: {A: b, C: d}}")
	if err != nil {
		t.Fatal(err)
	}
	second := typed(t, first, "--gpus 3 -H a:e")
	got := [][]string{first.GPUs, first.Headers, second.GPUs, second.Headers}
	if diff := cmp.Diff([][]string{{"0", "1", "2"}, {"A: b", "C: d"}, {"3"}, {"C: d", "a:e"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestARunWithNoOptionsStoresNothingAndReadsBackFromItsJSON(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, mode := range map[string]Mode{"-c 1,2,4 -d 2s --slo ttft<1s --turns 2": Bench, "--slo ttft<200ms --by concurrency -d 2s": Capacity} {
		synctest.Test(t, func(t *testing.T) {
			cfg := sim.DefaultConfig()
			cfg.TTFT, cfg.ITL, cfg.MaxBatch = 40*ms, 10*ms, 2
			spec := typed(t, Spec{Mode: mode, URL: "127.0.0.1"}, line+" --output-tokens 20")
			result, err := Run(t.Context(), spec, Options{Dial: serveInMemory(t, cfg)})
			if err != nil {
				t.Fatal(err)
			}
			var again Result
			first, err := json.MarshalIndent(result, "", " ")
			if err = errors.Join(err, json.Unmarshal(first, &again)); err != nil {
				t.Fatal(err)
			}
			second, err := json.MarshalIndent(again, "", " ")
			if diff := cmp.Diff(string(first), string(second)); err != nil || diff != "" {
				t.Errorf("%s: %v; (-written +read and written again):\n%s", line, err, diff)
			}
			if got, want := again.Stages[0].Metrics[TTFT].P99, result.Stages[0].Metrics[TTFT].P99; got != want || !again.Trustworthy() {
				t.Errorf("%s: the p99 of %g reads back as %g; trustworthy: %t", line, want, got, again.Trustworthy())
			}
		})
	}
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("the runs left %v (%v)", left, err)
	}
}

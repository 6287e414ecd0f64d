package cli

import (
	"runtime"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"tokenmeter/benchmark"
)

func TestEachFlagHasItsKeyAndEachKeyItsFlag(t *testing.T) {
	// The URLs are the arguments, --class gives one of the classes, and a config file names no other, nor one to replace,
	// nor a command to run.
	flags := []string{"url", "replica-urls"}
	all := newCapacityCommand().Flags()
	all.AddFlagSet(newPredictCommand().Flags())
	all.AddFlagSet(newTuneCommand().Flags())
	all.VisitAll(func(flag *pflag.Flag) {
		switch flag.Name {
		case configFlag, junitFlag, "serve", "set":
		case "class":
			flags = append(flags, "classes")
		default:
			flags = append(flags, flag.Name)
		}
	})
	if diff := cmp.Diff(slices.Sorted(slices.Values(benchmark.Keys())), slices.Sorted(slices.Values(flags))); diff != "" {
		t.Errorf("(-keys +flags):\n%s", diff)
	}
}

// Every command's flags are defined at each start, and each asks for its default.
func TestTheCommandsAreMadeWithLittleGarbage(t *testing.T) {
	const most = 1 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	newRootCommand()
	runtime.ReadMemStats(&after)
	if made := after.TotalAlloc - before.TotalAlloc; made > most {
		t.Errorf("they took %d bytes", made)
	}
}

// Every flag of a benchmark is read by Set, and what Get gives back is how a run's command is saved.
func FuzzAFlagsValue(f *testing.F) {
	keys := benchmark.Keys()
	for key, text := range map[string]string{
		"classes": "name=chat,share=3,input-tokens=200-400", "concurrency": "1,4,16", "input-tokens": "8+-2", "slo": "ttft<1s", "warmup": "10s",
	} {
		f.Add(uint8(slices.Index(keys, key)), text)
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		key := keys[int(which)%len(keys)]
		var read, again benchmark.Spec
		if read.Set(key, text) != nil {
			return
		}
		for _, written := range read.Get(key) {
			if err := again.Set(key, written); err != nil && written != "" {
				t.Errorf("--%s %q is written as %q: %v", key, text, written, err)
			}
		}
	})
}

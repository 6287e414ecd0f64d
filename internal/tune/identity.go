package tune

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// An identity is all that must stay the same for trials to be comparable. It holds no secret.
type identity struct {
	Serve    []string `json:"serve"`
	Settings []values `json:"settings"`
	Workload string   `json:"workload"`
	Goal     string   `json:"goal"`
	// Files has a digest of the program, its script and the workload's files, by their names.
	Files map[string]string `json:"files,omitzero"`
}

// values are in the order that a point indexes.
type values struct {
	Name   string   `json:"name"`
	Values []string `json:"values"`
	Start  int      `json:"start"`
}

// identify leaves out what may change between a run and its resumption: the budget, the patience and the secrets.
func (t *Tuning) identify() error {
	w := t.spec.Workload
	w.URL, _, _ = t.endpoint(1) // resolveURL has parsed it
	w.Wait, w.Strict, w.APIKey = 0, nil, ""
	command, err := w.Command()
	if err != nil {
		return err
	}
	t.identity = identity{Serve: t.space.Template(), Workload: t.space.Secrets.Hide(command), Goal: "capacity", Files: t.digests()}
	if t.plan.Latency {
		t.identity.Goal = t.axis.String()
	}
	t.identity.Goal += t.space.Secrets.Hide(fmt.Sprintf("; gpus %q; cost %q", t.spec.GPUs, t.spec.Cost))
	for _, setting := range t.space.Settings {
		own := values{Name: setting.Name, Start: setting.Start}
		for _, value := range setting.Values {
			own.Values = append(own.Values, t.space.Secrets.Hide(value))
		}
		t.identity.Settings = append(t.identity.Settings, own)
	}
	// Going through JSON also mends broken UTF-8, as the journal will.
	encoded, err := json.Marshal(t.identity)
	if t.dir = t.spec.Workload.Out; t.dir == "" {
		sum := sha256.Sum256(encoded)
		t.dir = filepath.Join(t.options.Runs, fmt.Sprintf("tune-%x", sum[:4]))
	}
	return errors.Join(err, json.Unmarshal(encoded, &t.identity))
}

// digests leaves out the other files that the command names, since the server may write them.
func (t *Tuning) digests() map[string]string {
	const most = 64 << 20 // bytes
	w := &t.spec.Workload
	names := []string{w.Dataset, w.Corpus, w.JSONSchema, w.Tools}
	for _, class := range w.Classes {
		names = append(names, class.Dataset)
	}
	_, args := t.space.Launch(t.plan.Start(), 1)
	if program, err := exec.LookPath(args[0]); err == nil {
		names = append(names, program)
	}
	if len(args) > 1 && slices.Contains([]string{".sh", ".py"}, filepath.Ext(args[1])) {
		names = append(names, args[1])
	}
	digests := map[string]string{}
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if file, err := os.Open(name); err == nil {
			sum := sha256.New()
			_, _ = io.CopyN(sum, file, most) // most are shorter
			file.Close()
			digests[t.space.Secrets.Hide(name)] = fmt.Sprintf("%d %x", info.Size(), sum.Sum(nil)[:8])
		}
	}
	return digests
}

// differs names the first part in which two identities do.
func (a identity) differs(b identity) string {
	switch {
	case !slices.Equal(a.Serve, b.Serve):
		return "another --serve"
	case !slices.EqualFunc(a.Settings, b.Settings, func(a, b values) bool {
		return a.Name == b.Name && a.Start == b.Start && slices.Equal(a.Values, b.Values)
	}):
		return "other values in --set"
	case a.Workload != b.Workload:
		return "another workload or other objectives"
	case a.Goal != b.Goal:
		return "another goal"
	}
	return ""
}

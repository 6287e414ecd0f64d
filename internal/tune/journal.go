package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"tokenmeter/internal/meter"
	"tokenmeter/internal/tune/search"
)

// What a tuning's folder holds.
const (
	journalFile = "tune.json"
	resultFile  = "result.json"
	reportFile  = "report.html"
	tunerLock   = ".tuner.lock"
	serverLock  = ".server.lock"
	trialsDir   = "trials"
	checksDir   = "checks"
	profileDir  = "profile"
	logsDir     = "logs"
	// partial ends the name of a file that is being written.
	partial = ".partial"
)

const journalFormat, maxJournal = 1, 256 << 20

// A journal is rewritten whole after each trial, so a kill loses only the trial under way.
type journal struct {
	Format int `json:"format"`
	identity
	Trials []record `json:"trials"`
}

// A record is a trial with what only the result needs.
type record struct {
	search.Trial
	// Ready is how long the server took to answer, and Life how long a request took on it when idle.
	Ready time.Duration `json:"ready_ns,omitzero"`
	Life  time.Duration `json:"life_ns,omitzero"`
	// Reason says what the Fault was, and Lines are those of the log that tell why.
	Reason string   `json:"reason,omitzero"`
	Lines  []string `json:"lines,omitzero"`
	// Unit names what the loads count.
	Unit string `json:"unit,omitzero"`
	// Limit is what held the server back, and Flaw what spoils the figure, in sentences.
	Limit string `json:"limit,omitzero"`
	Flaw  string `json:"flaw,omitzero"`
	// Unchecked says why the answers could not be checked.
	Unchecked string          `json:"unchecked,omitzero"`
	Capacity  *meter.Capacity `json:"capacity,omitzero"`
	Profiled  bool            `json:"profiled,omitzero"`
	Simulated bool            `json:"simulated,omitzero"`
}

func (j *journal) trials() []search.Trial {
	trials := make([]search.Trial, len(j.Trials))
	for i := range trials {
		trials[i] = j.Trials[i].Trial
	}
	return trials
}

// ran reports whether any server did. If none has, the fault was likely outside the settings, and may have been mended since.
func (j *journal) ran() bool {
	return slices.ContainsFunc(j.Trials, func(r record) bool { return r.Fault == "" })
}

// readJournal returns an empty one for a folder that is empty or missing.
func (t *Tuning) readJournal() (*journal, error) {
	path := filepath.Join(t.dir, journalFile)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		entries, _ := os.ReadDir(t.dir) // creating it says what is wrong
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != tunerLock && e.Name() != journalFile+partial }) {
			return nil, refuse("out", "%s holds other files and no tuning: name a new folder with --out", t.dir)
		}
		return &journal{Format: journalFormat, identity: t.identity}, nil
	}
	var text []byte
	if err == nil && info.Mode().IsRegular() && info.Size() <= maxJournal {
		text, err = os.ReadFile(path)
	}
	if err != nil {
		return nil, refuse("out", "cannot use %s as the folder: %w; name another with --out", t.dir, err)
	}
	j := new(journal)
	switch err = json.Unmarshal(text, j); {
	case j.Format > journalFormat:
		return nil, refuse("out", "%s is of a newer tokenmeter: resume it with that, or name another folder with --out", t.dir)
	case err == nil && j.Format == journalFormat && j.differs(t.identity) != "":
		return nil, refuse("out", "%s holds a tuning with %s, which %s shows: repeat that command to resume it, or name another folder with --out",
			t.dir, j.differs(t.identity), journalFile)
	case err != nil, j.Format != journalFormat, !t.plan.Fits(j.trials()):
		return nil, refuse("out", "%s is damaged: name another folder with --out", path)
	case !j.ran():
		return &journal{Format: journalFormat, identity: t.identity}, nil
	}
	for name, digest := range j.Files {
		if now, known := t.identity.Files[name]; known && now != digest {
			return nil, refuse("out", "%s has changed since the trials in %s, so new ones could not be compared with them: name another folder with --out", name, t.dir)
		}
	}
	return j, nil
}

// claim reads the journal, and keeps any other tuner from the folder until release is called.
func (t *Tuning) claim() (j *journal, release func(), err error) {
	if _, err := t.readJournal(); err != nil { // before anything is put into someone else's folder
		return nil, nil, err
	}
	lock, locked := flock.New(filepath.Join(t.dir, tunerLock)), false
	if err = os.MkdirAll(t.dir, 0o777); err == nil {
		locked, err = lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, nil, refuse("out", "cannot use %s as the folder: %w; name another with --out", t.dir, err)
	case !locked:
		return nil, nil, refuse("out", "another tokenmeter is tuning in %s: wait for it, or stop it", t.dir)
	}
	if j, err = t.readJournal(); err == nil {
		err = errors.Join(t.save(j), t.clearAfter(j))
	}
	if err != nil {
		lock.Close()
		return nil, nil, err
	}
	return j, func() { lock.Close() }, nil
}

// clearAfter removes what is left of the trials that the journal does not have.
func (t *Tuning) clearAfter(j *journal) error {
	if !slices.ContainsFunc(j.Trials, func(r record) bool { return r.Profiled }) {
		_ = os.RemoveAll(filepath.Join(t.dir, profileDir)) // or else there will be no profile
	}
	for number := len(j.Trials) + 1; ; number++ {
		_, missing := os.Lstat(t.logOf(number))
		for _, path := range []string{t.runOf(number), t.checkOf(number), t.logOf(number) + ".first", t.logOf(number)} {
			if err := os.RemoveAll(path); err != nil {
				return fmt.Errorf("cannot remove a trial that was cut short: %w", err)
			}
		}
		if missing != nil {
			return os.MkdirAll(filepath.Join(t.dir, logsDir), 0o777)
		}
	}
}

func (t *Tuning) runOf(number int) string {
	return filepath.Join(t.dir, trialsDir, fmt.Sprintf("%03d", number))
}

func (t *Tuning) checkOf(number int) string {
	return filepath.Join(t.dir, checksDir, fmt.Sprintf("%03d", number))
}

func (t *Tuning) logOf(number int) string {
	return filepath.Join(t.dir, logsDir, fmt.Sprintf("%03d.log", number))
}

func (t *Tuning) save(j *journal) error {
	text, err := json.MarshalIndent(j, "", " ")
	if err != nil {
		return fmt.Errorf("encode the journal: %w", err)
	}
	return t.replace(journalFile, append(text, '\n'))
}

// replace leaves the old file or the new one, whenever the machine stops.
func (t *Tuning) replace(name string, text []byte) error {
	path := filepath.Join(t.dir, name)
	file, err := os.Create(path + partial)
	if err == nil {
		_, err = file.Write(text)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		err = os.Rename(path+partial, path)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w; free some room, and run the same command again", path, err)
	}
	return nil
}

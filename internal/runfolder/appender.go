package runfolder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// maxBacklog bounds the bytes that may wait for a slow disk.
const maxBacklog = 64 << 20

// An appender writes JSON lines from a goroutine of its own, as soon as it can,
// so that no caller waits for the disk and a killed process loses next to nothing.
type appender struct {
	name string
	file io.WriteCloser
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	backlog *bytes.Buffer
	dropped int
	err     error
}

func createAppender(path string) (*appender, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, err
	}
	return newAppender(path, file), nil
}

func newAppender(name string, file io.WriteCloser) *appender {
	a := &appender{name: name, file: file, wake: make(chan struct{}, 1), done: make(chan struct{}), backlog: new(bytes.Buffer)}
	go a.writeBacklog()
	return a
}

func (a *appender) append(value any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.err != nil || a.backlog.Len() > maxBacklog {
		a.dropped++
		return
	}
	if a.err = json.NewEncoder(a.backlog).Encode(value); a.err != nil {
		a.dropped++
	}
	select {
	case a.wake <- struct{}{}:
	default:
	}
}

func (a *appender) writeBacklog() {
	defer close(a.done)
	batch := new(bytes.Buffer)
	for range a.wake {
		a.mu.Lock()
		batch, a.backlog = a.backlog, batch
		a.mu.Unlock()

		if _, err := batch.WriteTo(a.file); err != nil {
			// Writing on would join a later line to the cut one.
			a.mu.Lock()
			a.err = err
			a.dropped += bytes.Count(batch.Bytes(), []byte{'\n'}) + bytes.Count(a.backlog.Bytes(), []byte{'\n'})
			a.mu.Unlock()
			return
		}
	}
}

// close writes what is left. No append may follow it.
func (a *appender) close() error {
	close(a.wake)
	<-a.done
	err := errors.Join(a.err, a.file.Close())
	if a.dropped == 0 {
		return err
	}
	if err == nil {
		err = errors.New("the disk was too slow")
	}
	return fmt.Errorf("%d lines are missing from %s: %w", a.dropped, a.name, err)
}

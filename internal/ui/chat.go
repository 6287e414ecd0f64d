package ui

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"tokenmeter/internal/ui/playground"
)

const (
	maxChats = 32
	// Text goes out at the pace of a screen, and the clock less often while there is none.
	framePeriod, quietPeriod = 33 * time.Millisecond, 250 * time.Millisecond
	// A page that takes nothing for this long is gone.
	writeTimeout = 30 * time.Second
	countTimeout = 20 * time.Second
)

// chats holds the means to stop each answer under way.
type chats struct {
	mu    sync.Mutex
	stops map[string]context.CancelFunc
}

func (c *chats) add(stop context.CancelFunc) (id string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.stops) == maxChats {
		return "", failure(http.StatusTooManyRequests, "%d answers are under way already: stop one, or use Runs for a load", maxChats)
	}
	if c.stops == nil {
		c.stops = map[string]context.CancelFunc{}
	}
	id = rand.Text()
	c.stops[id] = stop
	return id, nil
}

func (c *chats) stop(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stop, ok := c.stops[id]; ok {
		stop()
		delete(c.stops, id)
	}
}

func (s *Server) stopChat(r *http.Request) (struct{}, error) {
	s.chats.stop(r.PathValue("id"))
	return struct{}{}, nil
}

func (s *Server) readAsk(r *http.Request) (*playground.Endpoint, playground.Ask, error) {
	form, err := readJSON[struct {
		Endpoint string `json:"endpoint"`
		playground.Ask
	}](r)
	if err != nil {
		return nil, form.Ask, err
	}
	e, err := s.endpoint(form.Endpoint)
	return e, form.Ask, err
}

func (s *Server) count(r *http.Request) (playground.PromptCount, error) {
	e, ask, err := s.readAsk(r)
	if err != nil {
		return playground.PromptCount{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), countTimeout)
	defer cancel()
	return e.Count(ctx, ask)
}

func judgeRace(r *http.Request) (map[string]playground.Verdict, error) {
	race, err := readJSON[playground.Race](r)
	return race.Judge(), err
}

// chat answers in JSON lines: a start, progress, and an end.
func (s *Server) chat(w http.ResponseWriter, r *http.Request) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	id, err := s.chats.add(stop)
	if err != nil {
		writeError(w, err)
		return
	}
	defer s.chats.stop(id)
	e, ask, err := s.readAsk(r)
	if err != nil {
		writeError(w, err)
		return
	}
	answer, err := e.Prepare(ctx, ask)
	if err != nil {
		writeError(w, err)
		return
	}
	answer.BesideRun = s.runner.job().active()

	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	control := http.NewResponseController(w)
	relay(ctx, answer, id, func(line any) {
		_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // every connection of ours has deadlines
		if json.NewEncoder(w).Encode(line) != nil || control.Flush() != nil {
			stop()
		}
	})
	_ = control.SetWriteDeadline(time.Time{})
}

// The lines of an answer.
type (
	startLine struct {
		Type        string                 `json:"type"`
		ID          string                 `json:"id"`
		Endpoint    playground.View        `json:"endpoint"`
		Fingerprint playground.Fingerprint `json:"fingerprint"`
	}
	progressLine struct {
		Type string `json:"type"`
		playground.Progress
	}
	endLine struct {
		Type string `json:"type"`
		playground.Ending
	}
)

// relay sends an answer on as it comes. The answer is read apart from it, so a slow page
// changes no time.
func relay(ctx context.Context, answer *playground.Answer, id string, send func(line any)) {
	send(startLine{"start", id, answer.Endpoint(), answer.Fingerprint()})
	ended := make(chan playground.Ending, 1)
	go func() { ended <- answer.Send(ctx) }()

	frames := time.NewTicker(framePeriod)
	defer frames.Stop()
	for sent := time.Now(); ; {
		select {
		case ending := <-ended:
			rest := answer.Progress()
			rest.Figures = ending.Figures
			send(progressLine{"progress", rest})
			send(endLine{"end", ending})
			return
		case <-frames.C:
			if progress := answer.Progress(); len(progress.Arrivals) > 0 || time.Since(sent) >= quietPeriod {
				send(progressLine{"progress", progress})
				sent = time.Now()
			}
		}
	}
}

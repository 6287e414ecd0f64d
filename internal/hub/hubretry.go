package hub

import (
	"net/http"
	"regexp"
	"strconv"
	"time"
)

const (
	// These two are huggingface_hub's.
	maxRetries = 5
	maxBackoff = 8 * time.Second
	// maxRetryWait outlasts one of the Hub's windows of five minutes.
	maxRetryWait = 6 * time.Minute
)

// spentLimit matches a RateLimit header with no requests remaining, as in "api";r=0;t=55.
var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// askedWait returns how long a refusal asks us to wait, and a second more for its rounding.
// It is zero if the refusal does not say.
func askedWait(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if match := spentLimit.FindStringSubmatch(header.Get("Ratelimit")); match != nil {
		text = match[1]
	}
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(n+1) * time.Second
}

// pause waits between two attempts, and gives the next one the whole time for its reply.
func (t *transfer) pause(wait time.Duration) error {
	t.timer.Stop()
	select {
	case <-time.After(wait):
		t.timer.Reset(t.replyWait)
		return nil
	case <-t.ctx.Done():
		return t.failed(t.ctx.Err())
	}
}

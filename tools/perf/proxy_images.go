//go:build linux

package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

const imageStreams = 400

// imageMessages returns a conversation whose image takes 1 MiB of the request.
func imageMessages() string {
	image := make([]byte, base64.StdEncoding.DecodedLen(1<<20))
	_, _ = rand.NewChaCha8([32]byte{}).Read(image) // it never fails
	return `"messages":[{"role":"user","content":[{"type":"text","text":"What is this?"},` +
		`{"type":"image_url","image_url":{"url":"data:image/png;base64,` + base64.StdEncoding.EncodeToString(image) + `"}}]}]`
}

// measureImages takes the proxy's memory under a burst of large requests, and the delay that it
// adds to a steady load of them.
func measureImages(ctx context.Context, l *lab) error {
	messages, ledger := imageMessages(), l.newPath()
	ours := l.ourFront(ledger)
	// The callers do not ask for usage, so the proxy must read and edit every body to get it.
	body := `{"model":"sim",` + messages + `,"stream":true,"max_tokens":3}`
	_, err := l.withSimOn(ctx, clientCore, []string{"--ttft", "1ms", "--itl", "10s"}, func(url string) error {
		plainPeak, err := peakUnderBurst(ctx, plainFront(), url, body)
		if err != nil {
			return err
		}
		peak, err := peakUnderBurst(ctx, ours, url, body)
		l.check(fmt.Sprintf("peak memory with %d streams of 1 MiB images, opened at once", imageStreams), megabytes(peak), 400, " MB")
		l.note("the plain proxy's: %.0f MB", megabytes(plainPeak))
		return err
	})
	if err != nil {
		return err
	}
	if err := checkMetered(ctx, l, ledger, imageStreams); err != nil {
		return err
	}

	dataset := l.newPath() + ".jsonl"
	if err := os.WriteFile(dataset, []byte("{"+messages+"}\n"), 0o600); err != nil {
		return err
	}
	// Slow answers keep the uploads to what sim and the client can bear on their one core.
	s := scenario{ttft: 200 * time.Millisecond, itl: 500 * time.Millisecond, outputTokens: 32, ramp: 16 * time.Second}
	return l.checkAddedDelay(ctx, s, 2, contest{streams: imageStreams, requests: imageStreams, flags: []string{"--dataset", dataset}})
}

// peakUnderBurst opens all the streams at once, and fails unless they were all open together.
func peakUnderBurst(ctx context.Context, f front, upstream, body string) (int64, error) {
	server, err := f.start(ctx, upstream)
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	const answerTime = 20 * time.Second
	began := time.Now()
	var callers errgroup.Group
	for range imageStreams {
		callers.Go(func() error {
			finish, err := holdStream(ctx, server.URL, body)
			if err != nil {
				return err
			}
			if time.Since(began) > answerTime {
				return fmt.Errorf("%s: a stream began only after the first had ended", f.name)
			}
			return finish()
		})
	}
	if err := callers.Wait(); err != nil {
		return 0, err
	}
	return memoryOf(server.PID(), "VmHWM")
}

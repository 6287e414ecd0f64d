//go:build !linux

package transport

import "context"

func newPulse(ctx context.Context) pulse { return timerPulse{ctx} }

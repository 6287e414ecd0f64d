//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	sampleInterval = 200 * time.Millisecond
	// Adding up a process's pages takes milliseconds of sim's core, so it is done less often.
	samplesPerMemorySample = 5
	ticksPerSecond         = 100 // USER_HZ
)

// An instant is a moment in seconds, on both of the clocks that tools report in.
type instant struct {
	Unix, Monotonic float64
}

func now() instant {
	var monotonic unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &monotonic) // it fails only for an unknown clock
	return instant{float64(time.Now().UnixNano()) / 1e9, float64(monotonic.Nano()) / 1e9}
}

// A process is what a tool and all its children cost.
type process struct {
	Launch  instant
	Seconds float64
	Failure string
	// PeakBytes is the highest sum of proportional set sizes, which counts a shared page once,
	// or the peak resident size of any one process if that is more.
	PeakBytes int64
	CPU       []cpuSample
}

// A cpuSample is the user and system time used so far, at some seconds after the launch.
type cpuSample struct {
	At, Seconds float64
}

// cpuAt interpolates between samples.
func (p process) cpuAt(at float64) float64 {
	var before cpuSample
	for _, s := range p.CPU {
		if s.At >= at {
			return before.Seconds + (s.Seconds-before.Seconds)*(at-before.At)/(s.At-before.At)
		}
		before = s
	}
	return before.Seconds
}

// watch runs cmd, a wrapper whose own cost is left out, and samples its descendants until it ends.
func watch(ctx context.Context, cmd *exec.Cmd) (process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := process{Launch: now()}
	if err := cmd.Start(); err != nil {
		return p, err
	}
	group := cmd.Process.Pid
	defer func() { _ = syscall.Kill(-group, syscall.SIGKILL) }() // it fails if nothing lingers
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	// A process that has ended keeps its last reading.
	ticks := map[int]int64{}
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return p, ctx.Err()
		case err := <-ended:
			p.Seconds = now().Monotonic - p.Launch.Monotonic
			if err != nil {
				p.Failure = err.Error()
			}
			return p, nil
		case <-ticker.C:
			p.sample(group, ticks)
		}
	}
}

func (p *process) sample(group int, ticks map[int]int64) {
	at := now().Monotonic - p.Launch.Monotonic
	var proportional int64
	entries, _ := os.ReadDir("/proc") // a failed sample is made good by the next
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == group {
			continue
		}
		if its, err := syscall.Getpgid(pid); err != nil || its != group {
			continue
		}
		ticks[pid] = max(ticks[pid], cpuTicks(readProc(pid, "stat")))
		p.PeakBytes = max(p.PeakBytes, sizeField(readProc(pid, "status"), "VmHWM"))
		if len(p.CPU)%samplesPerMemorySample == 0 {
			proportional += sizeField(readProc(pid, "smaps_rollup"), "Pss")
		}
	}
	p.PeakBytes = max(p.PeakBytes, proportional)
	var total int64
	for _, n := range ticks {
		total += n
	}
	p.CPU = append(p.CPU, cpuSample{at, float64(total) / ticksPerSecond})
}

// readProc returns nothing for a process that has just ended, and the parsers below then return zero.
func readProc(pid int, file string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return string(text)
}

// cpuTicks adds utime and stime, fields 14 and 15 of a stat file. Field 2, the name, may hold anything.
func cpuTicks(stat string) int64 {
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.ParseInt(fields[11], 10, 64)
	system, _ := strconv.ParseInt(fields[12], 10, 64)
	return user + system
}

// sizeField returns the bytes of a line such as "Pss: 12 kB".
func sizeField(text, name string) int64 {
	var kilobytes int64
	_, rest, _ := strings.Cut(text, "\n"+name+":")
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}

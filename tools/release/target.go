package main

import (
	"fmt"
	"slices"
	"strings"
)

type target struct{ os, arch string }

func allTargets() []target {
	return []target{
		{"linux", "amd64"}, {"linux", "arm64"},
		{"darwin", "amd64"}, {"darwin", "arm64"},
		{"windows", "amd64"}, {"windows", "arm64"},
	}
}

func (t target) String() string { return t.os + "/" + t.arch }

func (t target) executable() string {
	if t.os == "windows" {
		return program + ".exe"
	}
	return program
}

// parseTargets reads a list of OS and OS/ARCH. The result has a fixed order and no repeats, so
// that the image's digest does not depend on how the list was written.
func parseTargets(list string) ([]target, error) {
	all := allTargets()
	if list == "" {
		return all, nil
	}
	chosen := map[target]bool{}
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		known := false
		for _, t := range all {
			if item == t.os || item == t.String() {
				chosen[t], known = true, true
			}
		}
		if !known {
			return nil, fmt.Errorf("--targets: %q is unknown: name linux, darwin or windows, alone or with /amd64 or /arm64", item)
		}
	}
	return slices.DeleteFunc(all, func(t target) bool { return !chosen[t] }), nil
}

func hasLinux(targets []target) bool {
	return slices.ContainsFunc(targets, func(t target) bool { return t.os == "linux" })
}

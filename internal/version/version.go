// Package version names this build.
package version

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
)

// releaseVersion is set by the linker, when tools/release is given --version.
var releaseVersion string

// String returns the name. It is found once, since the executable may be replaced while it runs.
var String = sync.OnceValue(func() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	path, _ := os.Executable() // without it, there is no hash
	return unstampedVersion(path)
})

// unstampedVersion tells apart the builds in which Go recorded no commit, as with go run or
// -buildvcs=false, so that a coordinator does not take a worker of other code for its own.
func unstampedVersion(executable string) string {
	// Go's build ID, a hash of the whole program, lies this near the start in every format.
	const headSize = 64 << 10
	file, err := os.Open(executable)
	if err != nil {
		return "devel"
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.LimitReader(file, headSize)); err != nil {
		return "devel"
	}
	return fmt.Sprintf("devel-%.6x", hash.Sum(nil))
}

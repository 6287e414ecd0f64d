//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"tokenmeter/tokenizer"
)

// realDocuments cuts Python's language reference and some of its library into
// texts the size of a prompt. They come with the pinned interpreter, and do not repeat.
func realDocuments(python string) ([]string, error) {
	const documentBytes = 4000
	library := filepath.Join(filepath.Dir(python), "..", "lib", "python3.12")
	var documents []string
	for _, name := range []string{"pydoc_data/topics.py", "argparse.py", "difflib.py", "doctest.py", "pickletools.py", "tarfile.py", "typing.py"} {
		text, err := os.ReadFile(filepath.Join(library, name))
		if err != nil {
			return nil, err
		}
		var document strings.Builder
		for line := range strings.Lines(string(text)) {
			if document.WriteString(line); document.Len() >= documentBytes {
				documents = append(documents, document.String())
				document.Reset()
			}
		}
	}
	return documents, nil
}

// checkLinear times one unbroken word at two lengths. Quadratic time would cost
// 10 times as much for each byte of the longer.
func checkLinear(l *lab, family string, t *tokenizer.Tokenizer) error {
	const longBytes = 999_990 // a tenth of it is also whole characters
	random, common := rand.New(rand.NewPCG(1, 2)), []rune("的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年得就那要下以生会自着去之过家学对可里后小心多天而能好都然日本語のはをにがとでした")
	var cjk strings.Builder
	for cjk.Len() < longBytes {
		cjk.WriteRune(common[random.IntN(len(common))])
	}
	var err error
	best := func(text string) float64 {
		seconds := math.Inf(1)
		for i := 0; i < 2 && err == nil; i++ {
			seconds = min(seconds, cpuSeconds(func() { _, err = t.Count(text, false) }))
		}
		return seconds
	}
	letters := strings.Repeat("a", longBytes)
	letterSeconds, cjkSeconds := best(letters), best(cjk.String())
	letterGrowth, cjkGrowth := letterSeconds/best(letters[:longBytes/10])/10, cjkSeconds/best(cjk.String()[:longBytes/10])/10
	if err != nil {
		return err
	}
	l.check(family+": time for each byte of an unbroken 1 MB, against 100 KB", max(letterGrowth, cjkGrowth), 2.5, " times")
	l.note("one letter %.0f ms (%.2f times), CJK %.0f ms (%.2f times)", 1000*letterSeconds, letterGrowth, 1000*cjkSeconds, cjkGrowth)
	return nil
}

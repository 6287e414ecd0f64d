package proxy

import (
	"slices"
	"testing"

	"tokenmeter/internal/wire"
)

func FuzzFramer(f *testing.F) {
	f.Add(": hi\n"+textEvent("a")+"event: x\r\ndata:1\r\n\r\ndata: 1\ndata: 2\n\n", 9, false)
	f.Add("{}\n\n{\"a\":1}\r\n{", 3, true)
	f.Fuzz(func(t *testing.T, stream string, step int, lines bool) {
		frames := func(step int) (found []string) {
			framer := newFramer(map[bool]wire.Framing{true: wire.JSONLines}[lines])
			var held []byte
			for piece := range slices.Chunk([]byte(stream), step) {
				held = append(held, piece...)
				for n := framer.cut(held); n > 0; n = framer.cut(held) {
					if from, to, ok := framer.data(held[:n]); ok && slices.Contains(held[from:to], '\n') {
						t.Fatalf("the data of %q spans lines", held[:n])
					}
					found, held = append(found, string(held[:n])), held[n:]
				}
			}
			return append(found, string(held))
		}
		if whole, split := frames(len(stream)+1), frames(max(step%64, 1)); !slices.Equal(whole, split) {
			t.Errorf("whole %q, split %q", whole, split)
		}
	})
}

package dataset

import (
	"fmt"
	"hash/fnv"
	"math/bits"
	"strconv"
)

const defaultBlockTokens = 512

// traceFormat names the format of a row of lengths.
func (l *loader) traceFormat(r *record) string {
	switch {
	case isTraceFormat(l.o.Format):
		return l.o.Format
	case r.hasKey("request tokens"):
		return formatBurstGPT
	case r.hasKey("context tokens"):
		return formatAzure
	}
	return formatMooncake
}

// readLengths reads a row that gives a prompt's length, and perhaps what it shares with others.
func (l *loader) readLengths(r *record, p *part) error {
	tokens, err := l.numbers.tokens(r.fields[fieldInputLength])
	if err != nil {
		return err
	}
	first := len(l.segments)
	if segments := r.fields[fieldSegments].unpacked(); !segments.empty() {
		err = l.readSegments(segments)
	} else if ids := r.fields[fieldHashIDs].unpacked(); !ids.empty() {
		err = l.readHashIDs(ids, r.fields[fieldBlockSize], tokens)
	}
	if err != nil {
		return err
	}
	if tokens == 0 {
		return skipNoInput
	}
	p.Turns = append(p.Turns, Turn{InputTokens: tokens, Segments: l.segments[first:]})
	p.class = l.classes.read(r.object)
	p.traits |= traitLengthsOnly
	return nil
}

func (l *loader) readSegments(list *value) error {
	const want = "a list of [id, tokens] pairs"
	if list.kind != kindList {
		return list.mustBe(want)
	}
	for _, pair := range list.items {
		if pair.kind != kindList || len(pair.items) != 2 {
			return fmt.Errorf("%s is not %s", quote(list.key), want)
		}
		id, err := blockID(&pair.items[0])
		if err != nil {
			return err
		}
		tokens, err := l.numbers.tokens(&pair.items[1])
		if err != nil {
			return err
		}
		if tokens > 0 {
			l.segments = append(l.segments, Segment{id, tokens})
		}
	}
	return nil
}

// readHashIDs leaves the segments' lengths at zero, unless the row gives a block size: the
// whole file has to show it.
func (l *loader) readHashIDs(ids, blockSize *value, inputTokens int) error {
	if ids.kind != kindList {
		return ids.mustBe("a list of ids")
	}
	size, err := l.numbers.tokens(blockSize)
	if err != nil {
		return err
	}
	if l.o.BlockTokens > 0 {
		size = 0
	}
	if size == 0 {
		l.blocks.add(inputTokens, len(ids.items), l.o.BlockTokens)
	}
	for i := range ids.items {
		id, err := blockID(&ids.items[i])
		if err != nil {
			return err
		}
		l.segments = append(l.segments, Segment{id, size})
	}
	return nil
}

// blockID takes a whole number as it is, and hashes any other spelling, such as a digest.
func blockID(v *value) (uint64, error) {
	if v.kind != kindNumber && v.kind != kindText {
		return 0, v.mustBe("a block's id")
	}
	if id, ok := parseDigits(v.data); ok {
		return id, nil
	}
	if id, err := strconv.ParseUint(string(v.data), 10, 64); err == nil {
		return id, nil
	}
	if f, err := strconv.ParseFloat(string(v.data), 64); err == nil && f >= 0 && f < 1<<53 && f == float64(uint64(f)) {
		return uint64(f), nil
	}
	hash := fnv.New64a()
	hash.Write(v.data)
	return hash.Sum64(), nil
}

// fitSegments gives blocks their length, and cuts the segments to that of the prompt.
func fitSegments(segments []Segment, blockTokens, inputTokens int) []Segment {
	for i := range segments {
		if inputTokens == 0 {
			return segments[:i]
		}
		if segments[i].Tokens == 0 {
			segments[i].Tokens = blockTokens
		}
		segments[i].Tokens = min(segments[i].Tokens, inputTokens)
		inputTokens -= segments[i].Tokens
	}
	return segments
}

// A blockSurvey finds the block size from the rows' ratios of length to ids.
type blockSurvey struct {
	rows int
	// fit counts the rows that agree with each power of two, and fitGiven with the user's size.
	fit      [15]int
	fitGiven int
	// The sizes from least to most agree with every row.
	least, most int
}

// fits reports whether ids is the number of blocks in a prompt, with or without a last short one.
func fits(tokens, ids, size int) bool { return tokens/size == ids || (tokens-1)/size+1 == ids }

func (b *blockSurvey) add(tokens, ids, given int) {
	if tokens == 0 {
		return
	}
	if b.rows++; b.rows == 1 {
		b.most = maxTokens
	}
	for power := range b.fit {
		if fits(tokens, ids, 1<<power) {
			b.fit[power]++
		}
	}
	if given > 0 && fits(tokens, ids, given) {
		b.fitGiven++
	}
	b.least = max(b.least, (tokens-1)/ids+1)
	if ids > 1 {
		b.most = min(b.most, (tokens-1)/(ids-1))
	}
}

// settle returns the block size, and notes where it came from.
func (b *blockSurvey) settle(given int, info *Info) int {
	if b.rows == 0 {
		return max(given, 1)
	}
	best := bits.TrailingZeros(defaultBlockTokens)
	for power, rows := range b.fit {
		if rows > b.fit[best] {
			best = power
		}
	}
	size, fit, source := 1<<best, b.fit[best], "as the rows' lengths show"
	switch {
	case given > 0:
		size, fit, source = given, b.fitGiven, "as --block-tokens says"
	case fit < b.rows && b.least == b.most:
		size, fit = b.least, b.rows
	case fit < b.rows-b.rows/10:
		size, fit, source = defaultBlockTokens, b.fit[bits.TrailingZeros(defaultBlockTokens)], "as in Mooncake"
	}
	note := fmt.Sprintf("A hash id stands for %d tokens, %s.", size, source)
	if fit < b.rows {
		note += fmt.Sprintf(" That leaves %s with too many ids or too few; --block-tokens sets the size.", countRows(b.rows-fit))
	}
	info.note(note)
	return size
}

package tokenizer

import "slices"

// shortWordSymbols is the length up to which searching a word beats keeping a heap.
const shortWordSymbols = 48

// A symbol is a token of a word that is being merged.
type symbol struct {
	id       int32
	withNext merge
	// previous and next link the symbols of a long word.
	previous, next int32
}

func (e *encoder) resetSymbols(capacity int) { e.symbols = slices.Grow(e.symbols[:0], capacity) }

// mergeShort merges e.symbols, lowest rank and then leftmost first, and adds their ids.
func (e *encoder) mergeShort(merges *pairTable) {
	symbols := e.symbols
	for {
		best, bestRank := 0, int32(noRank)
		for i := range symbols {
			if rank := symbols[i].withNext.rank; rank < bestRank {
				best, bestRank = i, rank
			}
		}
		if bestRank == noRank {
			break
		}
		id := symbols[best].withNext.id
		symbols = append(symbols[:best], symbols[best+1:]...)
		symbols[best].id = id
		if best > 0 {
			symbols[best-1].withNext = merges.get(symbols[best-1].id, id)
		}
		if best+1 < len(symbols) {
			symbols[best].withNext = merges.get(id, symbols[best+1].id)
		}
	}
	for i := range symbols {
		e.ids = append(e.ids, symbols[i].id)
	}
}

// mergeLong gives the result of mergeShort in O(n log n).
func (e *encoder) mergeLong(merges *pairTable) {
	symbols, end := e.symbols, int32(len(e.symbols))
	e.queue = slices.Grow(e.queue[:0], len(symbols))
	for i := range end {
		symbols[i].previous, symbols[i].next = i-1, i+1
		e.queue.push(symbols[i].withNext.rank, i)
	}
	for len(e.queue) > 0 {
		rank, at := e.queue.pop()
		s := &symbols[at]
		if s.withNext.rank != rank {
			continue // a neighbour has merged since this was queued
		}
		absorbed := &symbols[s.next]
		s.id, s.next = s.withNext.id, absorbed.next
		s.withNext.rank, absorbed.withNext.rank = noRank, noRank
		if s.previous >= 0 {
			before := &symbols[s.previous]
			before.withNext = merges.get(before.id, s.id)
			e.queue.push(before.withNext.rank, s.previous)
		}
		if s.next < end {
			symbols[s.next].previous = at
			s.withNext = merges.get(s.id, symbols[s.next].id)
			e.queue.push(s.withNext.rank, at)
		}
	}
	for i := int32(0); i < end; i = symbols[i].next {
		e.ids = append(e.ids, symbols[i].id)
	}
}

// A mergeQueue is a min-heap of ranks, each above a position in one number.
// Four children to a node keep it shallow.
type mergeQueue []uint64

func (q *mergeQueue) push(rank, at int32) {
	if rank == noRank {
		return
	}
	item := uint64(rank)<<32 | uint64(at)
	*q = append(*q, item)
	heap := *q
	i := len(heap) - 1
	for ; i > 0 && heap[(i-1)/4] > item; i = (i - 1) / 4 {
		heap[i] = heap[(i-1)/4]
	}
	heap[i] = item
}

func (q *mergeQueue) pop() (rank, at int32) {
	heap := *q
	last := len(heap) - 1
	top, item := heap[0], heap[last]
	i := 0
	for first := 1; first < last; first = 4*i + 1 {
		least := first
		for child := first + 1; child < min(first+4, last); child++ {
			if heap[child] < heap[least] {
				least = child
			}
		}
		if heap[least] >= item {
			break
		}
		heap[i], i = heap[least], least
	}
	heap[i], *q = item, heap[:last]
	return int32(top >> 32), int32(uint32(top))
}

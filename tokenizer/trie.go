package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxTrieKeyBytes bounds the work at each position of a text.
const maxTrieKeyBytes = 4096

type trieEntry struct {
	key   string
	value int32
	order int32 // set by newTrie; a stable sort would take twice as long
}

// A trie finds the keys that a text begins with. Node 0 is the root, and so
// also stands for no child.
type trie struct {
	roots [256]int32
	nodes []trieNode
	// labels holds the byte that leads to each node. Siblings are adjacent.
	labels string
}

type trieNode struct {
	value                int32 // noToken unless a key ends here
	firstChild, children int32
}

// newTrie reorders entries. Of equal keys the last wins, and empty keys never match.
func newTrie(entries []trieEntry) (*trie, error) {
	for i, entry := range entries {
		entries[i].order = int32(i)
		if len(entry.key) > maxTrieKeyBytes {
			return nil, fmt.Errorf("token %s has %d bytes, over the limit of %d", quote(entry.key), len(entry.key), maxTrieKeyBytes)
		}
	}
	slices.SortFunc(entries, func(a, b trieEntry) int { return cmp.Or(strings.Compare(a.key, b.key), int(a.order-b.order)) })
	t := &trie{nodes: []trieNode{{value: noToken}}}
	labels := []byte{0}
	var fill func(node int32, entries []trieEntry, depth int)
	fill = func(node int32, entries []trieEntry, depth int) {
		for ; len(entries) > 0 && len(entries[0].key) == depth; entries = entries[1:] {
			t.nodes[node].value = entries[0].value
		}
		first := int32(len(t.nodes))
		for i, entry := range entries {
			if i == 0 || entry.key[depth] != entries[i-1].key[depth] {
				t.nodes, labels = append(t.nodes, trieNode{value: noToken}), append(labels, entry.key[depth])
			}
		}
		t.nodes[node].firstChild, t.nodes[node].children = first, int32(len(t.nodes))-first
		for child := first; len(entries) > 0; child++ {
			n := 1
			for n < len(entries) && entries[n].key[depth] == labels[child] {
				n++
			}
			fill(child, entries[:n], depth+1)
			entries = entries[n:]
		}
	}
	fill(0, entries, 0)
	t.labels = string(labels)
	for child := range t.nodes[0].children {
		t.roots[labels[child+1]] = child + 1
	}
	return t, nil
}

func (t *trie) child(node int32, label byte) int32 {
	if node == 0 {
		return t.roots[label]
	}
	n := t.nodes[node]
	if i := strings.IndexByte(t.labels[n.firstChild:n.firstChild+n.children], label); i >= 0 {
		return n.firstChild + int32(i)
	}
	return 0
}

// longest returns the longest key that text begins with, or a length of 0.
func (t *trie) longest(text string) (value int32, length int) {
	var node int32
	for i := range len(text) {
		if node = t.child(node, text[i]); node == 0 {
			break
		}
		if v := t.nodes[node].value; v != noToken {
			value, length = v, i+1
		}
	}
	return value, length
}

func (t *trie) size() int64 { return int64(4*len(t.roots) + 12*cap(t.nodes) + len(t.labels)) }

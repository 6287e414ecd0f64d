package ucd

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// Set lists ranges of characters, ends included, in order and apart.
type Set [][2]rune

// Named returns the characters of a general category, a common script, "Space" or "Word".
func Named(name string) (Set, bool) {
	if set, ok := namedSets[name]; ok {
		return set, true
	}
	const inBitOrder = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn Space"
	var wanted Category
	for bit, category := range strings.Fields(inBitOrder) {
		if category == name || len(category) == 2 && category[:1] == name {
			wanted |= 1 << bit
		}
	}
	var set Set
	for i, run := range categoryRuns {
		last := rune(utf8.MaxRune)
		if i+1 < len(categoryRuns) {
			last = categoryRuns[i+1].first - 1
		}
		if run.value&wanted != 0 {
			set = append(set, [2]rune{run.first, last})
		}
	}
	return set.Union(nil), wanted != 0
}

// Union returns the characters that are in either set.
func (s Set) Union(other Set) Set {
	all := slices.Concat(s, other)
	slices.SortFunc(all, func(a, b [2]rune) int { return int(a[0] - b[0]) })
	var union Set
	for _, r := range all {
		if last := len(union) - 1; last >= 0 && r[0] <= union[last][1]+1 {
			union[last][1] = max(union[last][1], r[1])
		} else {
			union = append(union, r)
		}
	}
	return union
}

// Complement returns the characters that are not in the set.
func (s Set) Complement() Set {
	var complement Set
	next := rune(0)
	for _, r := range s {
		if r[0] > next {
			complement = append(complement, [2]rune{next, r[0] - 1})
		}
		next = r[1] + 1
	}
	if next <= utf8.MaxRune {
		complement = append(complement, [2]rune{next, utf8.MaxRune})
	}
	return complement
}

// Intersection returns the characters that are in both sets.
func (s Set) Intersection(other Set) Set {
	return s.Complement().Union(other.Complement()).Complement()
}

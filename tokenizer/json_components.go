package tokenizer

import (
	"encoding/base64"

	"github.com/tidwall/gjson"

	"tokenmeter/tokenizer/internal/ucd"
)

const (
	maxChainComponents = 64
	// maxFrameTokens bounds what a post-processor adds to every text.
	maxFrameTokens = 1024
)

// readChain reads the component under role, flattening any Sequence.
func readChain[T any](top *fields, role, sequenceKey string, read func(*fields) []T) []T {
	value := top.take(role)
	if value.Type == gjson.Null {
		return nil
	}
	var chain []T
	count := 0
	var add func(gjson.Result)
	add = func(value gjson.Result) {
		if count++; count > maxChainComponents {
			top.failf("the %s has over %d parts", role, maxChainComponents)
		}
		if top.err != nil {
			return
		}
		f := newComponent(role, value)
		if f.kind == "Sequence" {
			for _, part := range f.list(sequenceKey) {
				add(part)
			}
		} else {
			chain = append(chain, read(f)...)
		}
		top.adopt(f)
	}
	add(value)
	return chain
}

// readPattern returns the source of a pattern, and whether it is a regular expression.
func readPattern(f *fields) (source string, isRegex bool) {
	p := newFields(f.role+" pattern", f.take("pattern"))
	if isRegex = p.has("Regex"); isRegex {
		source = p.text("Regex")
	} else {
		source = p.text("String")
	}
	if f.adopt(p); source == "" {
		f.failf("an empty pattern is not supported")
	}
	return source, isRegex
}

func newMatcher(f *fields, source string, isRegex bool) matcher {
	if !isRegex {
		return literal(source)
	}
	compiled, err := compilePattern(source)
	f.fail(err)
	return compiled
}

func readNormalizer(f *fields) []normalizer {
	if form, ok := map[string]ucd.Form{"NFC": ucd.NFC, "NFD": ucd.NFD, "NFKC": ucd.NFKC, "NFKD": ucd.NFKD}[f.kind]; ok {
		return []normalizer{rewrite(form.Apply)}
	}
	switch f.kind {
	case "Lowercase":
		return []normalizer{rewrite(ucd.Lower)}
	case "StripAccents":
		return []normalizer{without(ucd.Accent)}
	case "Nmt":
		return []normalizer{rewrite(cleanForNMT)}
	case "ByteLevel":
		return []normalizer{rewrite(func(text string) string { return string(appendSpelled(nil, text)) })}
	case "Strip":
		return []normalizer{trim{f.flag("strip_left", true), f.flag("strip_right", true)}}
	case "Prepend":
		return []normalizer{prepend(f.text("prepend"))}
	case "Replace":
		source, isRegex := readPattern(f)
		return []normalizer{replacement{newMatcher(f, source, isRegex), f.text("content")}}
	case "BertNormalizer":
		return readBertNormalizer(f)
	case "Precompiled":
		data, err := base64.StdEncoding.DecodeString(f.text("precompiled_charsmap"))
		f.fail(err)
		m, err := newCharsMap(data)
		f.fail(err)
		return []normalizer{m}
	}
	f.refuseKind()
	return nil
}

func readBertNormalizer(f *fields) []normalizer {
	var steps []normalizer
	if f.flag("clean_text", true) {
		steps = append(steps, rewrite(cleanForBert))
	}
	if f.flag("handle_chinese_chars", true) {
		steps = append(steps, rewrite(spaceOutHan))
	}
	lowercase := f.flag("lowercase", true)
	if f.flag("strip_accents", lowercase) {
		steps = append(steps, rewrite(ucd.NFD.Apply), without(ucd.BertAccent))
	}
	if lowercase {
		steps = append(steps, rewrite(ucd.Lower))
	}
	return steps
}

func readBehavior(f *fields) behavior {
	return choice(f, "behavior", isolated, removed, mergedWithPrevious, mergedWithNext, contiguous)
}

func readSplitter(f *fields) []splitter {
	switch f.kind {
	case "ByteLevel":
		var steps []splitter
		f.ignore("trim_offsets")
		if f.flag("add_prefix_space", true) {
			steps = append(steps, spacePrefixer{})
		}
		if f.flag("use_regex", true) {
			steps = append(steps, scanner(scanGPT2))
		}
		return append(steps, byteSpeller{})
	case "Split":
		return []splitter{readSplit(f)}
	case "Metaspace":
		return []splitter{readMetaspace(f)}
	case "Whitespace":
		return []splitter{kindSplitter(wordKind)}
	case "WhitespaceSplit":
		return []splitter{kindSplitter(spaceKind)}
	case "BertPreTokenizer":
		return []splitter{kindSplitter(bertKind)}
	case "Punctuation":
		return []splitter{delimiter{matcher: characters(ucd.BertPunctuation.Has), behavior: readBehavior(f)}}
	case "CharDelimiterSplit":
		return []splitter{delimiter{matcher: literal(f.character("delimiter")), behavior: removed}}
	case "Digits":
		digits := delimiter{matcher: characters(ucd.Numeric.Has), behavior: contiguous}
		if f.flag("individual_digits", false) {
			digits.behavior = isolated
		}
		return []splitter{digits}
	}
	f.refuseKind()
	return nil
}

func readSplit(f *fields) splitter {
	source, isRegex := readPattern(f)
	behavior, invert := readBehavior(f), f.flag("invert", false)
	if scan, known := knownScanners()[source]; known && isRegex {
		// Removing what lies between matches does nothing if the pattern leaves no gaps.
		gapless := source != patternDeepSeekDigits && source != patternDeepSeekCJK && source != patternDeepSeekWords
		if behavior == isolated || behavior == removed && invert && gapless {
			return scan
		}
	}
	return delimiter{newMatcher(f, source, isRegex), behavior, invert}
}

func readMetaspace(f *fields) metaspace {
	f.ignore("str_rep")
	m := metaspace{f.character("replacement"), choice(f, "prepend_scheme", prependAlways, prependFirst, prependNever), f.flag("split", true)}
	if !f.flag("add_prefix_space", true) && m.prepend != prependNever {
		f.failf("add_prefix_space contradicts prepend_scheme")
	}
	return m
}

func readDecoder(f *fields) []decoder {
	switch f.kind {
	case "ByteLevel":
		f.ignore("add_prefix_space", "trim_offsets", "use_regex")
		return []decoder{byteLevelDecoder{}}
	case "ByteFallback":
		return []decoder{byteFallbackDecoder{}}
	case "Fuse", "Strip": // these act on a whole text, not on a token
		f.ignore("content", "start", "stop")
		return nil
	case "Metaspace":
		return []decoder{replaceDecoder{readMetaspace(f).mark, " "}}
	case "WordPiece":
		f.ignore("cleanup")
		return []decoder{wordPieceDecoder{f.affix("prefix", "##")}}
	case "BPEDecoder":
		suffix := f.affix("suffix", "</w>")
		if suffix == "" {
			f.failf("an empty suffix is not supported")
		}
		return []decoder{replaceDecoder{suffix, " "}}
	case "Replace":
		source, isRegex := readPattern(f)
		if isRegex {
			f.failf("a Regex pattern is not supported")
		}
		return []decoder{replaceDecoder{source, f.text("content")}}
	}
	f.refuseKind()
	return nil
}

// A frame is what a post-processor puts around a single text.
type frame struct{ before, after []int32 }

func readFrame(f *fields) []frame {
	switch f.kind {
	case "ByteLevel":
		f.ignore("add_prefix_space", "trim_offsets", "use_regex")
		return nil
	case "BertProcessing", "RobertaProcessing":
		f.ignore("add_prefix_space", "trim_offsets")
		idOf := func(name string) []int32 { return []int32{int32(f.whole("the id of "+name, f.take(name).Get("1")))} }
		return []frame{{idOf("cls"), idOf("sep")}}
	case "TemplateProcessing":
		return []frame{readTemplate(f)}
	}
	f.refuseKind()
	return nil
}

func readTemplate(f *fields) frame {
	f.ignore("pair")
	special := f.take("special_tokens").Map()
	var result frame
	side, texts := &result.before, 0
	for _, item := range f.list("single") {
		if item.Get("Sequence.id").Str == "A" {
			side = &result.after
			texts++
			continue
		}
		name := item.Get("SpecialToken.id")
		ids := special[name.Str].Get("ids")
		if name.Type != gjson.String || !ids.IsArray() {
			f.failf("the item %s is neither the text nor one of special_tokens", quote(item.Raw))
		}
		for _, id := range ids.Array() {
			*side = append(*side, int32(f.whole("an id", id)))
		}
		if len(*side) > maxFrameTokens {
			f.failf("it adds over %d tokens", maxFrameTokens)
			break
		}
	}
	if texts != 1 {
		f.failf("a template that holds the text %d times is not supported", texts)
	}
	return result
}

package dataset

import "testing"

// publicShapes are rows of our own, in the shapes of well-known datasets.
func publicShapes() []readCase {
	const (
		story    = "The bridge was built by Ada in the spring of that year."
		user     = `{"role":"user","content":"a"}`
		function = `{"name": "geo.area", "parameters": {"type": "dict", "properties": {"type": {"type": "float"}}}}`
		tools    = ` | tools [{"type":"function","function":{"name":"geo_area","parameters":{"type":"object","properties":{"type":{"type":"number"}}}}}]`
		history  = `[` + user + ` {"role":"assistant","content":"b"} {"role":"user","content":"c"}]`
	)
	shown := func(text string, images ...string) string {
		parts := `{"type":"text","text":"` + text + `"}`
		for _, image := range images {
			parts += `,{"type":"image_url","image_url":{"url":"data:` + image + `"}}`
		}
		return `[{"role":"user","content":[` + parts + `]}]`
	}
	withImages := func(row string) string { return `{"image": ["data:1", "data:2"], ` + row[1:] }
	return []readCase{
		{name: "LongBench", content: `{"input": "Who?", "context": "` + story + `", "answers": ["Ada did", "Ada"], "length": 12}`, want: rows(story + "\n\nWho? >2"), note: `"context" is part of`},
		{name: "LongBench's summaries", content: `{"input": "", "context": "` + story + `"}`, want: rows(story)},
		{name: "SQuAD", content: `{"title": "T", "context": "c", "question": "q", "answers": {"text": ["a b"], "answer_start": [3]}}`, want: rows("c\n\nq >2")},
		{name: "passages", content: `{"query": "q", "passages": ["a", "b"]}`, want: rows("a\nb\n\nq")},
		{name: "a prompt that has its context", content: `{"prompt": "Read: ` + story + `", "context": "` + story + `"}`, want: rows("Read: " + story)},
		{name: "Dolly", content: `{"instruction": "q", "context": "c", "response": "a", "category": "closed_qa"}`, want: rows("q\n\nc >1")},
		{name: "an input and a context", content: `{"instruction": "q", "input": "i", "context": "c"}`, want: rows("q\n\ni\n\nc")},
		{name: "MMLU", content: `{"question": "q", "subject": "s", "choices": ["x", "y"], "answer": 1}`, want: rows("q\n\nA. x\nB. y")},
		{name: "ARC", content: `{"question": "q", "choices": {"text": ["x", "y"], "label": ["A", "B"]}}`, want: rows("q\n\nA. x\nB. y")},
		{name: "GSM8K", content: `{"question": "q", "answer": "1+1=2\n#### 2"}`, want: rows("q >3")},
		{name: "OpenOrca", content: `{"id": "n.1", "system_prompt": "s", "question": "a", "response": "r"}`, want: rows(`[{"role":"system","content":"s"} ` + user + `] >1`)},
		{name: "Self-Instruct", content: `{"instruction": "q", "instances": [{"input": "i", "output": "a b"}, {"input": "", "output": "c"}]}`, want: rows("q\n\ni >2", "q >1")},
		{name: "history in pairs", content: `{"instruction": "c", "input": "", "output": "d", "history": [["a", "b"]]}`, want: rows(history + " >1")},
		{name: "history in a cell", content: lines("prompt,history", `c,"[[""a"", ""b""]]"`, "d,[]"), want: rows(history, "d")},
		{name: "history of messages", content: `{"query": "c", "chat_history": [` + user + `, {"role": "assistant", "content": "b"}]}`, want: rows(history)},
		{name: "UltraChat", content: lines(`{"id": "0", "data": ["a", "b c", "d", "e"]}`, `{"id": "1", "data": ["f", "g"]}`), want: rows("a >2 | d >1", "f >1")},
		{name: "preference data", content: `{"chosen": {"from": "gpt", "value": "b c"}, ` + chat("human:a")[1:], want: rows("a >2")},
		{name: "MT-Bench", content: `{"question_id": 81, "category": "writing", "turns": ["a", "b"], "max_tokens": 9}`, want: rows("a >9 | b >9")},
		{name: "BFCL", content: `{"id": "s_0", "question": [[` + user + `]], "function": [` + function + `]}`, want: rows("a" + tools), note: `Tools are read from "function"`},
		{name: "BFCL's turns", content: `{"question": [[` + user + `], [` + user + `]], "function": ` + function + `}`, want: rows("a | a" + tools)},
		{name: "a function that is no tool", content: `{"prompt": "a", "function": "f(x)"}`, want: rows("a")},
		{name: "parts with a value", content: `{"messages": [{"role": "user", "content": [{"type": "text", "value": "a"}, {"type": "image_url", "value": "data:1"}]}]}`, want: rows(shown("a", "1"))},
		{name: "a part with no text", content: lines(`[{"role": "user", "content": [{"type": "text", "words": "a"}]}]`, "["+user+"]"), want: rows("a"), skipped: skipped(skipPart, 1, 1)},
		{name: "Anthropic's system", content: `{"body": {"system": "s", "messages": [` + user + `]}}`, want: rows(`[{"role":"system","content":"s"} ` + user + `]`)},
		{name: "an image for each mark", content: withImages(chat("human:<image>a", "gpt:b", "human:c<image>")), want: rows(shown("a", "1") + " >1 | " + shown("c", "2"))},
		{name: "marks in a later turn", content: withImages(chat("human:a", "gpt:b", "human:<image><image>c")), want: rows("a >1 | " + shown("c", "1", "2"))},
		{name: "images with no mark", content: withImages(chat("human:a", "gpt:b", "human:c")), want: rows(shown("a", "1", "2") + " >1 | c")},
		{
			name: "parts that mark images", want: rows(shown("a", "1") + " >1 | " + shown("c", "2")),
			content: withImages(`{"conversation": [{"role": "user", "content": [{"type": "image"}, "a"]}, {"role": "assistant", "content": "b"}, {"role": "user", "content": [{"type": "image"}, "c"]}]}`),
		},
		{name: "Vidur", content: lines("arrived_at,num_prefill_tokens,num_decode_tokens", "0.0,5,1", "4.25,6,2"), want: rows("#5 >1", "#6 >2 @4.25s"), note: "seconds, as in Vidur"},
		{name: "joined columns", content: lines("ask,doc,answer", "q,d,a b"), o: Options{Column: "doc, ask"}, want: rows("d\n\nq >2")},
		{name: "joined keys", content: `{"row": {"q": "q", "docs": ["a", "b"]}, "context": "c"}`, o: Options{Column: "context,row.docs,row.q"}, want: rows("c\n\na\nb\n\nq")},
	}
}

func TestPublicShapes(t *testing.T) { checkReads(t, publicShapes()) }

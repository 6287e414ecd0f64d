package dataset

import (
	"strings"
	"testing"
)

func TestPrompts(t *testing.T) {
	checkReads(t, []readCase{
		{name: "text", content: " one \n\n two\n", want: rows("one", "two"), format: "text"},
		{name: "JSONL", content: fixture(t, "prompts.jsonl"), want: promptRows(), format: "jsonl"},
		{name: "CSV", content: fixture(t, "prompts.csv"), want: promptRows(), format: "csv"},
		{name: "Parquet", content: fixture(t, "prompts.parquet"), want: promptRows(), format: "parquet", skipped: skipped(skipNoPrompt, 1, 3)},
		{name: "TSV with loose quotes", content: "prompt\tn\n\"Hi,\" she said\t1\na 5\" nail\t2\n", want: rows(`"Hi," she said`, `a 5" nail`), format: "tsv"},
		{name: "a cell of several lines", content: "prompt,n\n\"a\r\n\r\nb\",1\n", want: rows("a\n\nb")},
		{name: "one column", content: "Prompt\nHello, you\n\"Hi, \"\"you\"\"\"\n", want: rows("Hello, you", `Hi, "you"`), format: "csv"},
		{name: "one column with a header's word in a row", content: "prompt\nShorten this, text\nHi, you\n", o: Options{Name: "a.csv"}, want: rows("Shorten this, text", "Hi, you")},
		{name: "pandas' index column", content: ",text\n0,a\n1,b\n", want: rows("a", "b"), note: `read from "text"`},
		{name: "two files joined", content: "prompt,n\na,1\n\ufeffprompt,n\nb,2\n", want: rows("a", "b"), skipped: skipped(skipHeaderAgain, 1, 3)},
		{name: "array", content: `[{"text": "a"}, {"text": "b"}]`, want: rows("a", "b"), format: "json"},
		{name: "one object", content: "{\n \"prompt\": \"a\",\n \"data\": [1]\n}", want: rows("a"), format: "json"},
		{name: "array of strings", content: `["a", "b"]`, want: rows("a", "b")},
		{name: "lines of strings", content: lines(`"a\nb"`, `"c"`), want: rows("a\nb", "c"), format: "jsonl"},
		{name: "wrapper", content: `{"version": 1, "tags": [{"a": 1}], "data": [{"prompt": "a"}], "z": {}}`, want: rows("a"), note: `under the key "data"`},
		{name: "wrapper of strings", content: `{"prompts": ["a", "b"]}`, want: rows("a", "b")},
		{name: "wrapper of any name", content: `{"cases": [{"prompt": "a"}]}`, want: rows("a")},
		{name: "wrapper longer than the head", content: `{"data": [` + strings.Repeat(`{"prompt": "a"},`+strings.Repeat(" ", headBytes/2), 3) + `"b"]}`, want: rows("a", "a", "a", "b")},
		{name: "rows with a list are no wrappers", content: lines(`{"data": [{"x": 1}], "q": "a"}`, `{"data": [], "q": "b"}`), o: Options{Column: "q"}, want: rows("a", "b")},
		{name: "dotted key", content: `[{"row": {"qs": ["a", "b"]}, "prompt": "no"}]`, o: Options{Column: "row.qs.1"}, want: rows("b")},
		{name: "named column", content: "Act,My Query\nx,a\ny,b\n", o: Options{Column: "my_query"}, want: rows("a", "b")},
		{name: "answer column as the prompt", content: `{"prompt": "a", "output": "b c"}`, o: Options{Column: "output"}, want: rows("b c")},
		{name: "Alpaca", content: `[{"instruction": "Add.", "input": "1 2", "output": "It is 3", "text": "no"}, {"instruction": "Hi", "input": ""}]`, want: rows("Add.\n\n1 2 >3", "Hi"), note: `answers in "output"`},
		{name: "output lengths", content: lines(`{"prompt": "a", "output_length": 1}`, `{"prompt": "b", "output_len": "2", "max_tokens": 9}`, `{"prompt": "c", "max_tokens": 3.0}`, `{"prompt": "d", "max_tokens": -1}`), want: rows("a >1", "b >2", "c >3", "d"), note: "only a limit"},
		{name: "system column", content: "system,prompt\ns,a\n", want: rows(`[{"role":"system","content":"s"} {"role":"user","content":"a"}]`)},
		{name: "no text and no images", content: lines("text,images", ",[]", "a,[]"), want: rows("a"), skipped: skipped(skipEmpty, 1, 2)},
		{name: "half an emoji", content: `{"prompt": "a\ud83d"}`, want: rows("a\ufffd")},
		{
			name: "unusable rows", content: lines(`{"prompt": " "}`, `{"id": 2}`, `{"prompt": "a"}`, `{"prompt": [1, 2]}`, `{"text": "b", "audio": "b.wav"}`, `{"prompt": null}`), want: rows("a"),
			skipped: []Skipped{{string(skipEmpty), 1, 1}, {string(skipNoPrompt), 2, 2}, {string(skipPromptList), 1, 4}, {string(skipMedia), 1, 5}},
		},
	})
}

func TestProseIsNotTakenForJSONOrATable(t *testing.T) {
	for _, text := range []string{
		fixture(t, "prompts.txt"),
		"[INST] Hi [/INST]\n[INST] Bye [/INST]\n",
		"[1] Who wrote this?\n[2] And this?\n",
		"{name} is a placeholder\n",
		"{\"a\": 1} is what type?\nWhy?\n",
		"[\"b\", \"a\"] sort this list\n",
		"\"To be\" is from which play?\n\"Hello\"\n",
		"Hello, world\nGoodbye, moon\nWell, well\n",
		"What is 1,000?\nWhat is 2,000?\n",
		"Compare audio, text, and video\nWhy is the sky blue?\n",
		"List these: name,text,age\nThanks\n",
		"Say hi\nquestion\nSay bye\n",
		"Fix this:\n{\"a\": 1}\nThen explain it\nAnd stop\n",
	} {
		set := mustOpen(t, text, Options{})
		if got := lines(spell(t, set)...); got != text || set.Info().Format != "text" {
			t.Errorf("%q was read as %s: %q", text, set.Info().Format, got)
		}
	}
}

func TestAForcedFormatWins(t *testing.T) {
	const chat = `{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]}`
	checkReads(t, []readCase{
		{name: "text", content: `{"prompt": "a"}`, o: Options{Format: "text"}, want: rows(`{"prompt": "a"}`)},
		{name: "csv", content: "My notes, text\nx, a\n", o: Options{Format: "csv"}, want: rows("a")},
		{name: "sharegpt", content: chat, o: Options{Format: "sharegpt"}, want: rows("a >1 | c")},
		{name: "mooncake", content: `{"text": "a", "input_length": 9}`, o: Options{Format: "mooncake"}, want: rows("#9")},
		{name: "burstgpt", content: "timestamp,input_length\n1,5\n3,6\n", o: Options{Format: "burstgpt"}, want: rows("#5", "#6 @2s")},
	})
}

func TestRequests(t *testing.T) {
	const (
		user   = `{"role":"user","content":"Sum it."}`
		call   = `{"role":"assistant","content":null,"tool_calls":[{"id":"c1","type":"function","function":{"name":"add","arguments":"{}"}}]}`
		result = `{"role":"tool","content":"3","tool_call_id":"c1"}`
		tools  = `[{"type":"function","function":{"name":"add","parameters":{"maximum":1e3}}}]`
		sent   = "[" + user + " " + call + " " + result + "]"
	)
	checkReads(t, []readCase{
		{
			name: "history and tools", content: `{"messages":[` + user + "," + call + "," + result + `,{"role":"assistant","content":"It is 3."}],"tools":` + tools + `,"top_p":0.9,"id":7}`,
			want: rows(sent + " >3 | tools " + tools + ` | fields {"top_p":0.9}`),
		},
		{name: "a bare list is one request", content: "[" + user + "," + call + "," + result + "]", want: rows(sent)},
		{name: "a list a line", content: lines("["+user+"]", "["+user+"]"), want: rows("Sum it.", "Sum it.")},
		{name: "messages in a cell", content: "id,messages\n1,\"" + strings.ReplaceAll("["+user+"]", `"`, `""`) + "\"\n", want: rows("Sum it.")},
		{name: "messages beside a prompt", content: `{"prompt": "no", "messages": [` + user + `]}`, want: rows("Sum it.")},
		{name: "a session does not join whole requests", content: strings.Repeat(`{"session_id": 1, "messages": [`+user+"]}\n", 2), want: rows("Sum it.", "Sum it.")},
		{
			name: "Parquet structs", content: fixture(t, "messages.parquet"), skipped: skipped(skipNoUser, 1, 2),
			want: rows(`[`+user+` {"role":"assistant","content":null,"tool_calls":[{"id":"c1","function":{"name":"add","arguments":"{}"}},`+
				`{"id":"c2","function":{"name":"sub","arguments":"{}"}}]} {"role":"tool","content":"3"}] >3`, "Say hello."),
		},
		{
			name: "batch", content: fixture(t, "batch.jsonl") + `{"url": "/v1/embeddings", "body": {"input": "a"}}`,
			format: "openai-batch", note: `name a model, such as "m"`, skipped: skipped(skipEndpoint, 1, 4),
			want: rows(
				`[{"role":"system","content":"Be brief."} {"role":"user","content":"Name a river."}] >20 | fields {"temperature":0.5}`,
				"Once upon a time >30",
				`[{"role":"system","content":"Be kind."} {"role":"user","content":"Say hello."}] >40`),
		},
		{
			name: "Responses items", want: rows(sent + " | tools " + tools),
			content: `{"body": {"input": [` + user + `, {"type": "reasoning"}, {"type": "function_call", "call_id": "c1", "name": "add", "arguments": "{}"},
				{"type": "function_call_output", "call_id": "c1", "output": "3"}], "tools": [{"type": "function", "name": "add", "parameters": {"maximum": 1e3}}]}}`,
		},
		{
			name:    "Responses parts",
			content: `{"body": {"input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}, {"type": "input_image", "image_url": "https://example.com/a.png", "detail": "low"}]}]}}`,
			want:    rows(`[{"role":"user","content":[{"type":"text","text":"a"},{"type":"image_url","image_url":{"url":"https://example.com/a.png","detail":"low"}}]}]`),
		},
		{name: "audio", content: lines(`[{"role": "user", "content": [{"type": "input_audio"}]}]`, "["+user+"]"), want: rows("Sum it."), skipped: skipped(skipMedia, 1, 1)},
		{name: "GenAI-Perf's inputs.json", content: `{"data": [{"payload": [{"model": "m", "messages": [` + user + `], "max_tokens": 5}]}]}`, want: rows("Sum it. >5")},
		{name: "tool calls in a conversation", content: `{"conversation":[` + user + "," + call + "," + result + `,{"role":"assistant","content":"3"},` + user + "," + call + `]}`, want: rows(sent + " >1 | Sum it. >2")},
	})
}

// chat spells a ShareGPT row from "speaker:text" pairs.
func chat(messages ...string) string {
	for i, m := range messages {
		from, text, _ := strings.Cut(m, ":")
		messages[i] = `{"from": "` + from + `", "value": "` + text + `"}`
	}
	return `{"conversations": [` + strings.Join(messages, ", ") + "]}\n"
}

func TestConversations(t *testing.T) {
	checkReads(t, []readCase{
		{
			name: "ShareGPT", content: fixture(t, "sharegpt.json"), format: "sharegpt",
			want: rows(`[{"role":"system","content":"Be brief."} {"role":"user","content":"Name a river."}] >4 | And a lake? >4`, "Say hello. >1"),
		},
		{name: "role and content", content: `{"timestamp": 5, "conversation": [{"role": "user", "content": "a", "country": "x"}, {"role": "assistant", "content": "b"}]}`, want: rows("a >1"), note: "timestamps of whole conversations"},
		{name: "the assistant opens", content: chat("gpt:hi", "human:a", "gpt:b c"), want: rows("a >2"), note: "open with the assistant"},
		{name: "repeated roles", content: chat("human:a", "human:b", "gpt:c", "gpt:d e", "Human:f"), want: rows("a\n\nb >3 | f")},
		{name: "empty messages", content: chat("system:", "human:a", "gpt: ", "human:b", "gpt:c"), want: rows("a\n\nb >1")},
		{
			name: "unusable", content: chat() + chat("gpt:a") + chat("narrator:a") + chat("human:b"), want: rows("b"),
			skipped: []Skipped{{string(skipNoUser), 2, 1}, {string(skipRole), 1, 3}},
		},
		{name: "cut short", content: chat("human:a", "gpt:b", "human:c", "gpt:d"), o: Options{MaxTurns: 1}, want: rows("a >1")},
		{
			name: "function calls", content: chat("human:a", `function_call:{\"name\": \"f\", \"arguments\": {\"x\": 1}}`, "observation:2", "gpt:b"),
			want: rows(`[{"role":"user","content":"a"} {"role":"assistant","content":null,"tool_calls":[{"id":"call00001","type":"function",` +
				`"function":{"name":"f","arguments":"{\"x\":1}"}}]} {"role":"tool","content":"2","tool_call_id":"call00001"}] >1`),
		},
		{name: "a result with no call", content: chat("human:a", "gpt:<call>", "tool:2", "gpt:b"), want: rows("a >1 | 2 >1")},
		{name: "AIPerf turns", content: fixture(t, "aiperf.jsonl"), format: "aiperf", want: rows("Name a river. | And a lake?\nAny will do. >9 +1.5s", "Say hello.")},
		{name: "AIPerf named texts", content: `{"texts": [{"name": "q", "contents": ["a", "b"]}], "extra": {"top_k": 2}}`, want: rows("a\nb" + ` | fields {"top_k":2}`)},
		{name: "turns as strings", content: lines(`{"turns": ["a", "b", "c"]}`, `{"turns": ["d"]}`), o: Options{MaxTurns: 2}, want: rows("a | b", "d")},
		{name: "timed turns", content: `{"turns": [{"text": "a", "timestamp": 100}, {"text": "b", "timestamp": 600}]}`, want: rows("a | b @500ms")},
		{
			name: "sessions with delays before", o: Options{Speed: 2}, want: rows("a | #5 +1s", "b"), note: "same session id",
			content: lines(`{"session_id": "x", "text_input": "a"}`, `{"session_id": "y", "text": "b"}`, `{"session_id": "x", "input_length": 5, "delay": 2000}`),
		},
		{
			name: "sessions with delays after", want: rows("#1 | #2 +1s | #3 +2s"), note: "as in GenAI-Perf",
			content: lines(`{"session_id": "x", "input_length": 1, "delay": 1000}`, `{"session_id": "x", "input_length": 2, "delay": 2000}`, `{"session_id": "x", "input_length": 3}`),
		},
		{name: "a delay with nothing before it", content: `{"text": "a", "delay": 5}`, want: rows("a"), note: "first turns are ignored"},
	})
}

func namedFiles() []readCase {
	text, table := Options{Name: "a.txt"}, Options{Name: "a.csv"}
	return []readCase{
		{name: "a header's words in text", content: lines("Hi, you", "Why?", "input,output", "Yes,no"), o: text, want: rows("Hi, you", "Why?", "input,output", "Yes,no"), format: "text"},
		{name: "a table named as text", content: lines("prompt,n", "a,1"), o: text, want: rows("prompt,n", "a,1"), note: "give --dataset-format jsonl or csv"},
		{name: "JSON named as text", content: `{"prompt": "a"}`, o: text, want: rows(`{"prompt": "a"}`), note: "looks like JSON"},
		{name: "quoted prompts", content: lines(`"a"`, `"b"`), o: text, want: rows(`"a"`, `"b"`)},
		{name: "a spreadsheet's text", content: lines("prompt\toutput_tokens", "a\t5"), o: text, want: rows("a >5"), format: "tsv"},
		{name: "the flag beats the name", content: `{"prompt": "a"}`, o: Options{Name: "a.csv", Format: "jsonl"}, want: rows("a")},
		{name: "a shape in a text file", content: chat("human:a"), o: Options{Name: "a.txt", Format: "sharegpt"}, want: rows("a")},
		{name: "a shape keeps the name's container", content: lines(`{"timestamp": 1, "input_length": 5}`, `{"timestamp": 3, "input_length": 6}`), o: Options{Name: "a.jsonl", Format: "burstgpt"}, want: rows("#5", "#6 @2s")},
		{name: "Total with a prompt", content: lines("topic,prompt", "Total,Add these", "Total,"), o: table, want: rows("Add these"), skipped: skipped(skipTotals, 1, 3)},
		{name: "Total as a prompt", content: lines("prompt,output_tokens", "a,5", "Total,7", "Total,12"), o: table, want: rows("a >5", "Total >7"), skipped: skipped(skipTotals, 1, 4)},
		{name: "Total in a named column", content: lines("topic,ask", "Total,a"), o: Options{Column: "ask"}, want: rows("a")},
		{name: "sums of lengths", content: lines("id,input_length", "1,5", "Grand Total,5"), o: table, want: rows("#5"), skipped: skipped(skipTotals, 1, 3)},
	}
}

func TestTheExtensionDecidesTheFormat(t *testing.T) { checkReads(t, namedFiles()) }

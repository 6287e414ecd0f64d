package chat

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const chatML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content | trim }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

func render(source string, c Conversation) (Rendering, error) {
	template, err := New(source, map[string]string{"bos_token": "<s>"})
	if err != nil {
		return Rendering{}, err
	}
	return template.Render(c)
}

func mustParse(t testing.TB, request string) Conversation {
	t.Helper()
	c, err := ParseConversation([]byte(request))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// languageCases returns what each template renders, or "!" for an error, and for which conversation.
func languageCases(t testing.TB) (map[string]string, Conversation) {
	t.Helper()
	lines, linesErr := os.ReadFile("testdata/language.txt")
	request, requestErr := os.ReadFile("testdata/language.json")
	if err := errors.Join(linesErr, requestErr); err != nil {
		t.Fatal(err)
	}
	cases := map[string]string{}
	for line := range strings.SplitSeq(string(lines), "\n") {
		if source, want, ok := strings.Cut(strings.ReplaceAll(line, "⏎", "\n"), " => "); ok && line[0] != '#' {
			cases[source] = want
		}
	}
	return cases, mustParse(t, string(request))
}

func TestLanguage(t *testing.T) {
	cases, c := languageCases(t)
	for source, want := range cases {
		got, err := render(source, c)
		if err != nil {
			got.Text = "!"
		}
		if got.Text != want || len(got.Inexact) > 0 {
			t.Errorf("%s\n got %q, %v\nwant %q", source, got, err, want)
		}
	}
}

func TestRenderPreparesMessagesAsAnEngine(t *testing.T) {
	const (
		parts = `{"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}]}`
		call  = `{"messages":[{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"get","arguments":"{\"z\":1.0,\"a\":2}"}}]}]}`
		tools = `{"messages":[{"role":"user","content":"a"}],"tools":[{"type":"function"}]}`
		image = `{"messages":[{"role":"user","content":[{"type":"image_url"}]}]}`
	)
	for _, c := range []struct{ name, source, request, want, doubt string }{
		{"parts for a printer", "{{ messages[0].content }}", parts, "a\nb", ""},
		{"parts for an adder", "{{ bos_token + messages[0].content }}", parts, "<s>a\nb", ""},
		{"parts for a reader", "{% for p in messages[0].content %}[{{ p.text }}]{% endfor %}", parts, "[a][b]", ""},
		{"arguments", "{{ messages[0].content }}{{ messages[0].tool_calls[0].function }}", call, "{'name': 'get', 'arguments': {'z': 1.0, 'a': 2}}", ""},
		{"cut arguments", "get", strings.Replace(call, "2}", "", 1), "get", "not JSON"},
		{"ignored call", "x", call, "x", "ignores tool calls"},
		{"tools", "{{ tools | tojson }}", tools, `[{"type": "function"}]`, ""},
		{"ignored tools", "{% if tools %}{% endif %}x", tools, "x", "ignores tools"},
		{"llama.cpp's values", LlamaCppDirective + "{{ 1.0 }} {{ [0.1234567] | tojson }}{{ '\\u3000 ' | trim }}{{ enable_thinking }}", parts, "1 [0.123457]\u3000True", ""},
		{"llama.cpp's tools", LlamaCppDirective + "{{ tools[0].function | tojson }}", tools, `{"name": "", "description": "", "parameters": {}}`, ""},
		{"llama.cpp's prefill", LlamaCppDirective + "get", call, "get", "final assistant"},
		{"image", "x", image, "x", "1 image"},
	} {
		got, err := render(c.source, mustParse(t, c.request))
		doubts := strings.Join(got.Inexact, "; ")
		if err != nil || got.Text != c.want || !strings.Contains(doubts, c.doubt) || (doubts == "") != (c.doubt == "") {
			t.Errorf("%s: got %q, %v; want %q, doubting %q", c.name, got, err, c.want, c.doubt)
		}
	}
}

func TestIntWithABaseFailsRatherThanDiffers(t *testing.T) {
	if got, err := render("{{ '10' | int(base=16) }}", UserMessage("hi")); err == nil {
		t.Errorf("got %q", got.Text)
	}
}

func TestRunawayTemplatesFail(t *testing.T) {
	const (
		forever = "{% for i in range(99999) %}{% for j in range(99999) %}"
		done    = "{% endfor %}{% endfor %}"
		shared  = "{% set n = namespace(a=[], b=[]) %}{% for i in range(80) %}{% set n.a = [n.a, n.a] %}{% set n.b = [n.b, n.b] %}{% endfor %}"
		long    = "{% set s = 'a' * 5000000 %}"
		cycle   = "{% set n = namespace() %}{% set n.a = n %}"
	)
	for name, source := range map[string]string{
		"recursion":         "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
		"mutual recursion":  "{% macro a() %}{{ b() }}{% endmacro %}{% macro b() %}{{ a() }}{% endmacro %}{{ a() }}",
		"in a default":      "{% macro m(x=m()) %}{% endmacro %}{{ m() }}",
		"in a caller":       "{% macro m() %}{% call m() %}{% endcall %}{% endmacro %}{{ m() }}",
		"branching":         "{% macro m(n) %}{% if n %}{{ m(n-1) }}{{ m(n-1) }}{% endif %}{% endmacro %}{{ m(50) }}",
		"recursive loop":    "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}",
		"parentheses":       "{{ " + strings.Repeat("(", 100_000) + " }}",
		"signs":             "{{ " + strings.Repeat("- ", 100_000) + "1 }}",
		"chain":             "{{ 1" + strings.Repeat("+1", 100_000) + " }}",
		"blocks":            strings.Repeat("{% if 1 %}", 20_000),
		"long name":         "{{ " + strings.Repeat("a", 1000) + " }}",
		"long source":       strings.Repeat("a", maxSourceBytes+1),
		"loops":             forever + done,
		"range":             "{{ range(9999999999) }}",
		"repetition":        "{{ 'ab' * 9000000000000000000 }}",
		"list repetition":   "{{ [1] * 9000000000 }}",
		"doubling":          "{% set n = namespace(s='a') %}" + forever + "{% set n.s = n.s ~ n.s %}" + done,
		"output":            long + forever + "{{ s }}" + done,
		"scanning":          long + forever + "{{ s[1] }}" + done,
		"replacing":         long + "{{ s.replace('a', s) }}",
		"joining":           long + "{{ range(9999) | join(s) }}",
		"mapping":           long + "{{ ([s] * 9999) | map('title') | list }}",
		"indenting":         "{{ [[1]] | tojson(indent=9000000000) }}",
		"printing a graph":  shared + "{{ n.a }}",
		"encoding a graph":  shared + "{{ n.a | tojson }}",
		"comparing a graph": shared + "{{ n.a == n.b }}",
		"printing a cycle":  cycle + "{{ n }}",
		"comparing a cycle": cycle + "{{ n == n }}",
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := render(source, UserMessage("hi")); err == nil {
				t.Error("no error")
			}
		})
	}
}

func TestLongConversationsFitTheBudget(t *testing.T) {
	message := `{"role":"user","content":"` + strings.Repeat("word ", 20) + `"}`
	c := mustParse(t, `{"messages":[`+strings.Repeat(message+",", 10_000)+message+`]}`)
	if _, err := render(chatML, c); err != nil {
		t.Error(err)
	}
}

func TestRenderConcurrently(t *testing.T) {
	template, err := New(chatML, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := mustParse(t, `{"messages":[{"role":"user","content":["a"]}]}`)
	var renders sync.WaitGroup
	for range 8 {
		renders.Go(func() {
			got, err := template.Render(c)
			if diff := cmp.Diff(Rendering{Text: "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"}, got); diff != "" {
				t.Error(err, diff)
			}
		})
	}
	renders.Wait()
}

func TestFromConfig(t *testing.T) {
	const named = `{"chat_template":[{"name":"tool_use","template":"{{ tools }}"},{"name":"default","template":"plain"}]}`
	withTools := UserMessage("a")
	withTools.Tools = []byte("[1]")
	for _, c := range []struct {
		config, file string
		conversation Conversation
		want         string
	}{
		{`{"chat_template":"{{ bos_token }}{{ eos_token }}{{ pad_token }}","bos_token":"<","eos_token":{"content":">"},"pad_token":null}`, "", UserMessage("a"), "<>"},
		{`{"chat_template":"config","bos_token":"<"}`, "{{ bos_token }}file", UserMessage("a"), "<file"},
		{named, "", UserMessage("a"), "plain"},
		{named, "", withTools, "[1]"},
	} {
		template, err := FromConfig([]byte(c.config), []byte(c.file))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := template.Render(c.conversation); got.Text != c.want {
			t.Errorf("%s: got %q, %v; want %q", c.config, got.Text, err, c.want)
		}
	}
	for config, none := range map[string]bool{
		"": true, "{}": true, `{"chat_template":null}`: true, `{"chat_template":[]}`: true,
		"{": false, `{"chat_template":1}`: false, `{"chat_template":"{{"}`: false,
	} {
		if _, err := FromConfig([]byte(config), nil); err == nil || errors.Is(err, ErrNoTemplate) != none {
			t.Errorf("%s: got %v", config, err)
		}
	}
}

func FuzzRender(f *testing.F) {
	cases, c := languageCases(f)
	for source := range cases {
		f.Add(source)
	}
	f.Fuzz(func(_ *testing.T, source string) {
		_, _ = render(source, c) // any outcome but a crash will do
	})
}

func BenchmarkRenderOneMessage(b *testing.B) {
	template, err := New(chatML, nil)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		if _, err := template.Render(UserMessage("Why is the sky blue?")); err != nil {
			b.Fatal(err)
		}
	}
}

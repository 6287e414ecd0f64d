package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/tidwall/gjson"
)

var errNotTokens = errors.New("the answer is not a list of tokens")

// A dialect is one engine's way to be asked for tokens.
type dialect struct {
	engines []string
	path    string
	text    func(ctx context.Context, t *Tokenizer, text string, special bool) (Tokens, error)
	chat    func(ctx context.Context, t *Tokenizer, chat Chat) (Tokens, error) // nil if it cannot
}

func dialects() []dialect {
	return []dialect{
		{[]string{vllm, vllmRouter, sglang}, "/tokenize", vllmText, vllmChat},
		{[]string{llamaCPP}, "/tokenize", llamaText, llamaChat},
		{[]string{tgi}, "/tokenize", tgiText, tgiChat},
		{[]string{llamaPython}, "/extras/tokenize", llamaPythonText, nil},
	}
}

// TokenizePath returns the route on which this kind of engine counts tokens, if any.
func (e Engine) TokenizePath() string {
	for _, d := range dialects() {
		if slices.Contains(d.engines, e.Name) {
			return d.path
		}
	}
	return ""
}

type fields = map[string]any

func vllmText(ctx context.Context, t *Tokenizer, text string, special bool) (Tokens, error) {
	request := fields{"prompt": text, "add_special_tokens": special}
	if t.model != "" {
		request["model"] = t.model
	}
	doc, err := t.post(ctx, t.Route(), request)
	return readTokens(doc.Get("tokens"), err)
}

func vllmChat(ctx context.Context, t *Tokenizer, chat Chat) (Tokens, error) {
	doc, err := t.post(ctx, t.Route(), chat)
	return readTokens(doc.Get("tokens"), err)
}

func llamaText(ctx context.Context, t *Tokenizer, text string, special bool) (Tokens, error) {
	doc, err := t.post(ctx, t.Route(), fields{"model": t.model, "content": text, "add_special": special, "with_pieces": true})
	return readTokens(doc.Get("tokens"), err)
}

func llamaChat(ctx context.Context, t *Tokenizer, chat Chat) (Tokens, error) {
	doc, err := t.post(ctx, "/apply-template", chat)
	if err != nil {
		return Tokens{}, err
	}
	prompt := doc.Get("prompt").Str
	if prompt == "" {
		return Tokens{}, errors.New("/apply-template gave no prompt")
	}
	// The server takes a leading BOS out of the template's text, and adds it here.
	return llamaText(ctx, t, prompt, true)
}

func tgiText(ctx context.Context, t *Tokenizer, text string, special bool) (Tokens, error) {
	doc, err := t.post(ctx, t.Route(), fields{"inputs": text})
	if !special && doc.IsArray() {
		doc = doc.Get("#(stop>0)#") // TGI always adds them, but they span no text
	}
	return readTokens(doc, err)
}

func tgiChat(ctx context.Context, t *Tokenizer, chat Chat) (Tokens, error) {
	doc, err := t.post(ctx, "/chat_tokenize", chat)
	return readTokens(doc.Get("tokenize_response"), err)
}

func llamaPythonText(ctx context.Context, t *Tokenizer, text string, special bool) (Tokens, error) {
	ask := func(text string) (Tokens, error) {
		doc, err := t.post(ctx, t.Route(), fields{"input": text})
		return readTokens(doc.Get("tokens"), err)
	}
	tokens, err := ask(text)
	if special || err != nil {
		return tokens, err
	}
	// It always adds BOS where the model has one, which an empty text reveals.
	added, err := ask("")
	tokens.IDs = tokens.IDs[min(len(added.IDs), len(tokens.IDs)):]
	return tokens, err
}

// readTokens reads a list of ids, or of objects with an id and a text.
func readTokens(list gjson.Result, err error) (Tokens, error) {
	if err != nil || !list.IsArray() {
		return Tokens{}, cmp.Or(err, errNotTokens)
	}
	var tokens Tokens
	list.ForEach(func(_, id gjson.Result) bool {
		if id.IsObject() {
			tokens.Pieces = append(tokens.Pieces, readPiece(id))
			id = id.Get("id")
		}
		if id.Type != gjson.Number || id.Num < 0 || id.Num > math.MaxInt32 {
			err = errNotTokens
			return false
		}
		tokens.IDs = append(tokens.IDs, int32(id.Num))
		return true
	})
	return tokens, err
}

// readPiece takes llama.cpp's list of bytes for a token that is part of a character.
func readPiece(token gjson.Result) string {
	piece := token.Get("piece")
	if !piece.IsArray() {
		return cmp.Or(piece.Str, token.Get("text").Str)
	}
	var bytes []byte
	for _, b := range piece.Array() {
		bytes = append(bytes, byte(b.Uint()))
	}
	return string(bytes)
}

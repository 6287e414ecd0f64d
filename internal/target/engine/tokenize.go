package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/wire"
)

const tokenizeTimeout = 30 * time.Second

var errNoTokenizeRoute = errors.New("the server has no tokenize route")

// Tokens is an engine's account of a text.
type Tokens struct {
	IDs []int32
	// Pieces holds each token's text, where the engine gives it.
	Pieces []string
}

// A Chat is a conversation in OpenAI's shape.
type Chat struct {
	Messages json.RawMessage `json:"messages"`
	Tools    json.RawMessage `json:"tools,omitzero"`
	Options  json.RawMessage `json:"chat_template_kwargs,omitzero"`
	Model    string          `json:"model,omitzero"`
}

// A Tokenizer counts through an engine's own tokenize route.
type Tokenizer struct {
	server  *client.Server
	model   string
	dialect dialect
}

// FindTokenizer looks for the server's tokenize route by trying it: a status alone
// proves nothing, as llama.cpp answers 200 and no tokens to another engine's request.
func FindTokenizer(ctx context.Context, server *client.Server, engine Engine, model string) (*Tokenizer, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	reason, absent := errNoTokenizeRoute, ""
	for _, d := range dialects() {
		if d.path == absent || (!engine.isOpen() && !slices.Contains(d.engines, engine.Name)) {
			continue
		}
		t := &Tokenizer{server, model, d}
		_, err := t.Text(ctx, "Hello", true)
		if err == nil {
			return t, nil
		}
		refusal, refused := errors.AsType[*refusalError](err)
		if !engine.isOpen() || (refused && refusal.deniesAccess()) {
			reason = err
		}
		if refused && refusal.status == http.StatusNotFound {
			absent = d.path
		}
	}
	return nil, reason
}

// Route returns the path that counts a text.
func (t *Tokenizer) Route() string { return t.dialect.path }

// Text tokenizes a text, with or without the special tokens that the model adds.
func (t *Tokenizer) Text(ctx context.Context, text string, special bool) (Tokens, error) {
	tokens, err := t.dialect.text(ctx, t, text, special)
	if err == nil && len(tokens.IDs) == 0 && text != "" {
		err = fmt.Errorf("%s gave no tokens", t.dialect.path)
	}
	return tokens, err
}

// Chat tokenizes a conversation as the engine would for a request.
func (t *Tokenizer) Chat(ctx context.Context, chat Chat) (Tokens, error) {
	if t.dialect.chat == nil {
		return Tokens{}, errors.New("its tokenize route takes no conversations")
	}
	chat.Model = t.model
	tokens, err := t.dialect.chat(ctx, t, chat)
	if err == nil && len(tokens.IDs) == 0 {
		err = errors.New("it gave no tokens for the conversation")
	}
	return tokens, err
}

type refusalError struct {
	path    string
	status  int
	message string
}

func (e *refusalError) Error() string {
	return fmt.Sprintf("%s answered %d: %s", e.path, e.status, e.message)
}

func (e *refusalError) deniesAccess() bool {
	return e.status == http.StatusUnauthorized || e.status == http.StatusForbidden
}

func (t *Tokenizer) post(ctx context.Context, path string, request any) (gjson.Result, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return gjson.Result{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, tokenizeTimeout, fmt.Errorf("no answer within %s", tokenizeTimeout))
	defer cancel()
	page, err := t.server.Post(ctx, wire.Route{Path: path}, body)
	if err == nil && page.Status != http.StatusOK {
		return gjson.Result{}, &refusalError{path, page.Status, t.server.Secrets.Quote(wire.ErrorMessage(page.Body))}
	}
	var doc gjson.Result
	if err == nil {
		doc, err = wire.ParseJSON(page.Body)
	}
	if err != nil {
		return doc, fmt.Errorf("%s: %s", path, t.server.Secrets.Quote(err.Error()))
	}
	return doc, nil
}

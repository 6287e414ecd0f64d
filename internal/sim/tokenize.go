package sim

import "math"

// This file holds the engines' tokenize routes. Each counts as generation does, and none
// adds a special token, since the simulated model has none.

// piece is a token of a text, with the white space that precedes it.
type piece struct {
	ID    int    `json:"id"`
	Text  string `json:"text"`
	Start int    `json:"start"`
	Stop  int    `json:"stop"`
}

func (t token) id() int { return int(t % math.MaxInt32) }

func splitText(text string) []piece {
	pieces, start := []piece{}, 0
	for t, stop := range scanTokens(text) {
		pieces, start = append(pieces, piece{t.id(), text[start:stop], start, stop}), stop
	}
	return pieces
}

func textIDs(text string) []int {
	ids := []int{}
	for t := range scanTokens(text) {
		ids = append(ids, t.id())
	}
	return ids
}

// renderChat returns the text of a request's messages, inside the template.
func renderChat(body []byte) (string, *apiError) {
	var fields chatFields
	if err := decodeJSON(body, &fields); err != nil {
		return "", err
	}
	d, err := fields.dialogue(nil)
	return d.text(), err
}

// vllmTokenize is SGLang's too.
func (s *site) vllmTokenize(body []byte) (any, *apiError) {
	var fields struct {
		Model  string  `json:"model"`
		Prompt *string `json:"prompt"`
	}
	err := decodeJSON(body, &fields)
	if err == nil {
		err = s.checkModel(fields.Model)
	}
	if err == nil && fields.Prompt == nil {
		fields.Prompt = new(string)
		*fields.Prompt, err = renderChat(body)
	}
	if err != nil {
		return nil, err
	}
	ids := textIDs(*fields.Prompt)
	return s.withContext(object{"count": len(ids), "tokens": ids}, "max_model_len"), nil
}

func tgiTokenize(body []byte) (any, *apiError) {
	var fields struct {
		Inputs *string `json:"inputs"`
	}
	if err := decodeJSON(body, &fields); err != nil {
		return nil, err
	}
	if fields.Inputs == nil {
		return nil, newError(errInvalid, "inputs is required")
	}
	return splitText(*fields.Inputs), nil
}

func tgiChatTokenize(body []byte) (any, *apiError) {
	text, err := renderChat(body)
	return object{"templated_text": text, "tokenize_response": splitText(text)}, err
}

// llamaTokenize finds no tokens, and no fault, in a request that has its text under
// another key.
func llamaTokenize(body []byte) (any, *apiError) {
	var fields struct {
		Content    string `json:"content"`
		WithPieces bool   `json:"with_pieces"`
	}
	err := decodeJSON(body, &fields)
	if !fields.WithPieces {
		return object{"tokens": textIDs(fields.Content)}, err
	}
	type llamaPiece struct {
		ID    int    `json:"id"`
		Piece string `json:"piece"`
	}
	tokens := []llamaPiece{}
	for _, p := range splitText(fields.Content) {
		tokens = append(tokens, llamaPiece{p.ID, p.Text})
	}
	return object{"tokens": tokens}, err
}

func llamaApplyTemplate(body []byte) (any, *apiError) {
	text, err := renderChat(body)
	return object{"prompt": text}, err
}

func llamaPythonTokenize(body []byte) (any, *apiError) {
	ids, err := llamaPythonIDs(body)
	return object{"tokens": ids}, err
}

func llamaPythonCount(body []byte) (any, *apiError) {
	ids, err := llamaPythonIDs(body)
	return object{"count": len(ids)}, err
}

func llamaPythonIDs(body []byte) ([]int, *apiError) {
	var fields struct {
		Input *string `json:"input"`
	}
	if err := decodeJSON(body, &fields); err != nil {
		return nil, err
	}
	if fields.Input == nil {
		return nil, newError(errInvalid, "input is required")
	}
	return textIDs(*fields.Input), nil
}

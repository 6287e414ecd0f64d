package wire

// A Message is one turn of a chat, in the shape that every chat protocol takes.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Messages returns the request as a chat.
func (r Request) Messages() []Message { return []Message{{Role: "user", Content: r.Prompt}} }

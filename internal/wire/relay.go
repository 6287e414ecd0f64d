package wire

import "github.com/tidwall/gjson"

// A Relayer is a Protocol whose requests can be read, and whose responses can be given
// their counts, on the way between someone else and an engine.
type Relayer interface {
	// Relay reads a request to one of the protocol's routes, whose body is a JSON object.
	// It reports false if the body is another protocol's, on a route that they share.
	Relay(route Route, body gjson.Result) (Ask, Editor, bool)
	// Failure returns the body in which the protocol's servers report an error.
	Failure(status int, message string) []byte
}

// An Ask is what someone else's request asks for.
type Ask struct {
	// Protocol reads the response.
	Protocol Protocol
	Model    string // empty if the body names none
	Stream   bool
	// Several says that the response holds more than one answer.
	Several bool

	// Chat, if the prompt is a conversation, is a JSON object with its "messages" and any
	// "system", "tools" and "chat_template_kwargs". Otherwise the prompt is Texts, and a
	// number of tokens that were given as ids. Chat may share the request's memory, and
	// must not be altered.
	Chat     []byte
	Texts    []string
	TokenIDs int
	// Partial says that the engine will read more than that, such as a stored conversation.
	Partial bool
	// Acts says that the server does more than answer, such as store a turn or run a tool, so
	// that the request is not safe to send twice.
	Acts bool
}

// Counts are the tokens of a finished request.
type Counts struct {
	Input, Output int
	// Source is the least exact of the two counts' sources.
	Source string
}

// SourceKey labels counts that an Editor wrote, in the object that holds them.
const SourceKey = "token_count_source"

// A Counter gives the counts of the answer so far. It may wait, so it is called only for
// the event that lacks them. It reports false if the answer has failed.
type Counter func() (Counts, bool)

// An Editor changes one request and its response no more than it takes to get the counts
// into that response. It never replaces a count that the engine gave, and shares no memory
// with the request, which it outlives.
type Editor interface {
	// Request returns the body changed to make the engine report its counts, or nil if
	// nothing would. Once it has returned one, Event hides what the caller did not ask for.
	Request(body []byte) []byte
	// Event returns the data of the events to send in place of one that a Parser has just
	// read into reply, if there is any change. Nil data stands for the clean end of a body
	// that had no last event. It must not keep or alter data. The events are valid until
	// the next call.
	Event(data []byte, reply *Reply, count Counter) (events [][]byte, changed bool)
	// Whole returns a response that was not streamed with its counts, or nil if it has them.
	Whole(body []byte, count Counter) []byte
}

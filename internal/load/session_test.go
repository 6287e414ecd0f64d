package load

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"

	"tokenmeter/internal/client"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
	"tokenmeter/internal/wire/openai"
	"tokenmeter/internal/workload"
	"tokenmeter/internal/workload/dataset"
)

// sessions are rows in memory.
type sessions []dataset.Row

func (s *sessions) Len() int { return len(*s) }

func (s *sessions) Outline(i int) dataset.Outline {
	first := (*s)[i].Turns[0]
	return dataset.Outline{At: first.At, Turns: len((*s)[i].Turns), InputTokens: first.InputTokens, OutputTokens: first.OutputTokens}
}

func (s *sessions) Row(i int) (dataset.Row, error) { return (*s)[i], nil }

// A chatServer reads real bodies, makes a token of each word, and has a perfect prefix cache.
type chatServer struct {
	// perMessage and perCall are its template's tokens. With no perCall, it drops tool calls.
	perMessage, perCall int
	dropsResults        bool
	fails               func(n int) bool

	mu     sync.Mutex
	random *rand.Rand
	cache  map[cacheKey]int
	bodies []string
	ids    []string
}

type cacheKey struct {
	before int
	token  string
}

func (*chatServer) Preconnect(context.Context, int) time.Duration { return 0 }

func (c *chatServer) tokens(body string) (tokens []string) {
	for _, m := range gjson.Get(body, "messages").Array() {
		if m.Get("role").Str == wire.ToolRole && c.dropsResults {
			continue
		}
		tokens = append(tokens, slices.Repeat([]string{m.Get("role").Str}, c.perMessage)...)
		tokens = append(tokens, strings.Fields(m.Get("content").Str)...)
		if m.Get("tool_calls").Exists() {
			tokens = append(tokens, slices.Repeat([]string{"call"}, c.perCall)...)
		}
	}
	return append(tokens, slices.Repeat([]string{wire.AssistantRole}, c.perMessage)...)
}

// store returns how many of the tokens were there.
func (c *chatServer) store(tokens []string) (held int) {
	node := 0
	for i, token := range tokens {
		key := cacheKey{node, token}
		if node = c.cache[key]; node == 0 {
			node = len(c.cache) + 1
			c.cache[key] = node
		} else {
			held = i + 1
		}
	}
	return held
}

func (c *chatServer) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	call, err := wire.Build(openai.Chat{}, *req, nil)
	if err != nil || !gate() {
		return nil, false
	}
	result, body := &client.Result{Started: time.Now()}, string(call.WholeBody())
	prompt := c.tokens(body)

	c.mu.Lock()
	n, takes := len(c.bodies), time.Duration(1+c.random.IntN(3000))*ms
	c.bodies, c.ids = append(c.bodies, body), append(c.ids, call.Header.Get("X-Session"))
	result.Text = strings.Repeat("said"+strconv.Itoa(n)+" ", req.MaxTokens)
	held := c.store(slices.Concat(prompt, strings.Fields(result.Text)))
	c.mu.Unlock()

	r := &result.Record
	switch r.ResponseID = strconv.Itoa(n); {
	case !sleepUntil(ctx, time.Now().Add(takes)):
		r.Outcome = meter.CutOff
	case c.fails != nil && c.fails(n):
		r.Outcome, r.Status = meter.HTTP, 400
	default:
		r.Outcome, r.Input = meter.OK, meter.Count{N: len(prompt), Source: meter.Server}
		r.Output, r.Cached = meter.Count{N: req.MaxTokens, Source: meter.Server}, meter.Count{N: held, Source: meter.Server}
	}
	r.End = meter.ToMicros(time.Since(result.Started))
	return result, true
}

// newChatRig has a calibrated workload of the rows.
func newChatRig(t *testing.T, server *chatServer, rows sessions) *rig {
	t.Helper()
	server.random, server.cache = rand.New(rand.NewPCG(1, 1)), map[cacheKey]int{}
	r := newRig(t, nil)
	info := &dataset.Info{MaxTurns: 2, LengthsOnly: rows[0].Turns[0].Text == ""}
	mix, err := workload.NewMix(workload.Spec{Input: workload.Fixed(1), Output: workload.Fixed(5), Salt: "salt", Classes: []workload.Class{{Rows: &rows, Info: info}}})
	count := func(probe workload.Item) (int, error) {
		call, err := wire.Build(openai.Chat{}, wire.Request{Prompt: probe.Prompt, Conversation: probe.Messages}, nil)
		return len(server.tokens(string(call.Body))), err
	}
	if err != nil || mix.Calibrate(count) != nil || mix.CalibrateFraming(count) != nil {
		t.Fatal("no workload: ", err)
	}
	r.Workload, r.Sender, r.Request.SessionHeader = mix, server, "X-Session"
	r.Pace.Pace = meter.Pace{FirstOutput: meter.ToMicros(1500 * ms)}
	return r
}

// play runs a stage, and returns its records by session and then by turn.
func (r *rig) play(t *testing.T, plan Plan) map[int]map[int]meter.Record {
	t.Helper()
	stage := meter.Stage{Index: len(r.stages), TemplateTokens: r.Workload.Scale().Overhead}
	r.Run(t.Context(), r.Fit(plan), stage)
	played := map[int]map[int]meter.Record{}
	for _, record := range r.records {
		if record.Stage != stage.Index {
			continue
		}
		if played[record.Index] == nil {
			played[record.Index] = map[int]meter.Record{}
		}
		if _, twice := played[record.Index][record.Turn-1]; twice {
			t.Errorf("turn %d of session %d was sent twice", record.Turn, record.Index)
		}
		played[record.Index][record.Turn-1] = record
	}
	return played
}

// drawSession returns a graph with forks, joins, side calls and rewritten histories, and the length of each prompt.
func drawSession(random *rand.Rand, turns int) (row dataset.Row, lengths []int) {
	latest := []int{0} // by agent
	for i := range turns {
		turn := dataset.Turn{InputTokens: 60 + random.IntN(300), OutputTokens: 1 + random.IntN(40), Delay: time.Duration(random.IntN(3)*random.IntN(2000)) * ms}
		link := &dataset.Link{From: dataset.Fresh, Keep: dataset.Whole, Agent: random.IntN(len(latest)) * random.IntN(2)}
		switch {
		case i == 0:
			turn.Delay = 0
		case random.IntN(10) == 0:
			link.Agent, link.From = len(latest), []int{dataset.Fresh, latest[0]}[random.IntN(2)]
			if latest = append(latest, i); link.From != dataset.Fresh || random.IntN(3) > 0 {
				link.After = []int{latest[0]}
			}
		default:
			link.From, link.After, turn.ToolResult = latest[link.Agent], []int{latest[link.Agent]}, random.IntN(3) > 0
			if child := random.IntN(len(latest)); child > link.Agent {
				link.After = append(link.After, latest[child])
			}
		}
		length := turn.InputTokens
		switch {
		case link.From == dataset.Fresh:
			turn.InputTokens, turn.Segments = length+2000, []dataset.Segment{{ID: uint64(min(link.Agent, 1)), Tokens: 1200}}
			length = turn.InputTokens
		case random.IntN(4) == 0:
			link.Keep = lengths[link.From] - []int{0, random.IntN(64), random.IntN(lengths[link.From] - 1500)}[random.IntN(3)]
			length += link.Keep
		default:
			length += lengths[link.From] + row.Turns[link.From].OutputTokens
		}
		turn.Link, latest[link.Agent] = link, i
		row.Turns, lengths = append(row.Turns, turn), append(lengths, length)
	}
	return row, lengths
}

func drawSessions(seed uint64, count, turns int) (rows sessions, lengths [][]int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range count {
		row, own := drawSession(random, turns)
		rows, lengths = append(rows, row), append(lengths, own)
	}
	return rows, lengths
}

func ended(r meter.Record) meter.Micros { return r.Start + r.End }

// checkTimes holds each turn of a whole session to the very moment that its links give.
func checkTimes(t *testing.T, row dataset.Row, records map[int]meter.Record, trace meter.Micros) {
	t.Helper()
	check(t, "turns", len(records), len(row.Turns))
	var main int
	for i, turn := range row.Turns {
		r, ready := records[i], records[0].Start
		for _, before := range turn.Link.After {
			ready = max(ready, ended(records[before]))
		}
		check(t, fmt.Sprint("the start of turn ", i), r.Start, max(ready+meter.ToMicros(turn.Delay), trace+meter.ToMicros(turn.At)))
		check(t, "the agent", r.Agent, turn.Link.Agent)
		if from := turn.Link.From; from != dataset.Fresh {
			check(t, "the pause", r.Paused, r.Start-ended(records[from]))
		}
		if r.Agent == 0 {
			main = i
		}
	}
	final, started := main, map[int]bool{main: true}
	for i := main + 1; i < len(row.Turns); i++ {
		if started[i] = slices.ContainsFunc(row.Turns[i].Link.After, func(before int) bool { return started[before] }); started[i] && ended(records[i]) > ended(records[final]) {
			final = i
		}
	}
	for i, r := range records {
		check(t, "final", r.Final, i == final)
	}
}

func TestAnOrchestratorsAnswerIsTheLastOfItsAgents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var row dataset.Row
		for agent, pause := range []time.Duration{0, time.Minute, time.Second} {
			row.Turns = append(row.Turns, dataset.Turn{InputTokens: 100, OutputTokens: 1, Delay: pause, Link: &dataset.Link{From: dataset.Fresh, Agent: agent + 1}})
		}
		for i, r := range newChatRig(t, &chatServer{}, sessions{row}).play(t, Plan{Concurrency: 1, Requests: 3, AutoGrace: true})[0] {
			check(t, fmt.Sprint("final ", i), r.Final, i == 1)
		}
	})
}

func TestAgentsThatShareAnOpeningArePlannedToHitInEitherOrder(t *testing.T) {
	for _, pauses := range [][2]time.Duration{{time.Second, time.Minute}, {time.Minute, time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			row := dataset.Row{Turns: []dataset.Turn{
				{InputTokens: 500, OutputTokens: 1, Link: &dataset.Link{From: dataset.Fresh}},
				{InputTokens: 3000, OutputTokens: 1, Delay: pauses[0], Link: &dataset.Link{After: []int{0}, From: dataset.Fresh, Agent: 1}},
				{InputTokens: 500, OutputTokens: 1, Delay: pauses[1], Link: &dataset.Link{After: []int{0}, From: 1, Keep: 2500, Agent: 2}},
			}}
			var hits int
			for i, r := range newChatRig(t, &chatServer{perMessage: 4}, sessions{row}).play(t, Plan{Concurrency: 1, Requests: 3, AutoGrace: true})[0] {
				between(t, fmt.Sprint("the plan's error in turn ", i), r.PlannedCache-float64(r.Cached.N)/float64(r.Input.N), -0.02, 0.02)
				hits += r.Cached.N
			}
			between(t, "hits", hits, 2400, 2600)
		})
	}
}

func TestOrderAndJoinsAreExact(t *testing.T) {
	const count, turns = 4, 25
	for name, plan := range map[string]Plan{
		"streams": {Concurrency: 2}, "a rate": {Rate: 0.2, Arrival: Poisson}, "a cap": {Rate: 1, Arrival: Constant, Concurrency: 2},
		"a trace": {Rate: 1, Arrival: Trace},
	} {
		for seed := range uint64(5) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					rows, _ := drawSessions(seed, count, turns)
					var trace meter.Micros
					for k := range count * turns {
						if plan.Replays() {
							rows[k/turns].Turns[k%turns].At, trace = time.Duration(k/turns+k%turns)*sec, meter.ToMicros(lead)
						}
					}
					server := &chatServer{perMessage: 4}
					plan.Requests, plan.AutoGrace = count*turns, true
					played := newChatRig(t, server, rows).play(t, plan)
					check(t, "sessions", len(played), count)
					for k, records := range played {
						checkTimes(t, rows[k], records, trace)
						for _, r := range records {
							check(t, "the session's id", server.ids[number(r)], server.ids[number(records[0])])
						}
					}
					check(t, "different ids", len(slices.Compact(slices.Sorted(slices.Values(server.ids)))), count)
				})
			})
		}
	}
}

func number(r meter.Record) int {
	n, _ := strconv.Atoi(r.ResponseID)
	return n
}

// checkShape holds a body to what strict templates take.
func checkShape(t *testing.T, body string) {
	t.Helper()
	messages := gjson.Get(body, "messages").Array()
	if !gjson.Valid(body) || len(messages)%2 == 0 {
		t.Fatalf("a bad body: %.300s", body)
	}
	for i, m := range messages {
		want, call := []string{wire.UserRole, wire.AssistantRole}[i%2], messages[max(i-1, 0)].Get("tool_calls.0")
		if call.Exists() && gjson.Valid(call.Get("function.arguments").Str) && call.Get("id").Str == m.Get("tool_call_id").Str {
			want = wire.ToolRole
		} else if call.Exists() {
			want = "a result"
		}
		if m.Get("role").Str != want || m.Get("content").Str == "" {
			t.Fatalf("message %d is %.200s, want %s", i, m.Raw, want)
		}
	}
}

func TestLengthsAndThePlannedCacheHoldOverHundredsOfMessages(t *testing.T) {
	for name, server := range map[string]*chatServer{
		"a heavy template": {perMessage: 9, perCall: 25}, "no calls": {perMessage: 4}, "no results": {perMessage: 4, dropsResults: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const turns = 150
				rows, lengths := drawSessions(7, 1, turns)
				played := newChatRig(t, server, rows).play(t, Plan{Concurrency: 1, Requests: 2 * turns, AutoGrace: true})
				// The second play shares only the system prompts with the first.
				between(t, "the second play's first hit", played[1][0].Cached.N, 1150, 1250)
				for _, records := range played {
					for i, r := range records {
						check(t, "asked", r.Asked.Input, lengths[0][i])
						between(t, fmt.Sprint("the length of turn ", i), float64(r.Input.N)/float64(lengths[0][i]), 0.98, 1.02)
						between(t, fmt.Sprint("the plan's error in turn ", i), r.PlannedCache-float64(r.Cached.N)/float64(r.Input.N), -0.02, 0.02)
						checkShape(t, server.bodies[number(r)])
						check(t, "reused", r.Reused, false)
					}
				}
				check(t, "results of tools", strings.Contains(server.bodies[turns-1], `"role":"tool"`), !server.dropsResults)
			})
		})
	}
}

func TestAFailedCallEndsItsBranchAndIsCounted(t *testing.T) {
	turn := func(agent, from int, after ...int) dataset.Turn {
		return dataset.Turn{InputTokens: 100, OutputTokens: 5, Link: &dataset.Link{After: after, From: from, Keep: dataset.Whole, Agent: agent}}
	}
	// The main agent starts a sub-agent, which starts another. It waits for the first, and then takes two more turns.
	row := dataset.Row{Turns: []dataset.Turn{turn(0, -1), turn(1, -1, 0), turn(2, -1, 1), turn(1, 1, 2), turn(0, 0, 3), turn(0, -1, 4)}}
	for failing, want := range [][]int{{0}, {0, 1, 4, 5}, {0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4, 5}, {0, 1, 2, 3, 4}} {
		synctest.Test(t, func(t *testing.T) {
			server := &chatServer{fails: func(n int) bool { return n == failing }}
			records := newChatRig(t, server, sessions{row}).play(t, Plan{Rate: 1, Requests: 6, Arrival: Trace, AutoGrace: true})[0]
			for _, i := range want {
				check(t, fmt.Sprint("turn ", i, " was sent"), records[i].Turn, i+1)
			}
			check(t, "sent and dropped", []int{len(records), records[failing].Dropped}, []int{len(want), 6 - len(want)})
		})
	}
}

func TestNoFailureOrBudgetHangsARandomGraph(t *testing.T) {
	const count, turns = 4, 25
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			rows, _ := drawSessions(seed, count, turns)
			server := &chatServer{fails: func(n int) bool { return n%7 == int(seed)%7 }}
			for _, records := range newChatRig(t, server, rows).play(t, Plan{Rate: 1, Arrival: Trace, AutoGrace: true}) {
				accounted := len(records)
				for _, r := range records {
					accounted += r.Dropped
				}
				check(t, "calls sent or dropped", accounted, turns)
			}

			rows[0].Turns[1].Delay = time.Hour
			r, began := newChatRig(t, &chatServer{}, rows), time.Now()
			r.Budget.Limit = 50_000
			r.play(t, Plan{Concurrency: 2, Duration: 2 * time.Hour, AutoGrace: true})
			between(t, "tokens", r.Budget.Spent(), 35_000, 50_500)
			between(t, "the run's time", time.Since(began), 0, 5*time.Minute)
		})
	}
}

func TestSessionsWithTextKeepTheirMessagesAndAreNewEachPlay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		said := func(from int, isResult bool, raw ...string) dataset.Turn {
			turn := dataset.Turn{Text: "text", OutputTokens: 2, ToolResult: isResult, Link: &dataset.Link{From: from, Keep: dataset.Whole}}
			for _, message := range raw {
				turn.Messages = append(turn.Messages, wire.ParseMessage(message))
			}
			return turn
		}
		const system, user, result = `{"role":"system","content":"Be brief."}`, `{"role":"user","content":"Why?"}`, `{"role":"tool","tool_call_id":"c7","content":"42"}`
		server := &chatServer{}
		rows := sessions{{Turns: []dataset.Turn{said(dataset.Fresh, false, system, user), said(0, true, result), said(1, true)}}}
		newChatRig(t, server, rows).play(t, Plan{Concurrency: 1, Requests: 6, AutoGrace: true})
		call := func(id string) string {
			return `"tool_calls":[{"id":"` + id + `","type":"function","function":{"name":"run","arguments":"{\"command\":\"next\"}"}}]}`
		}
		check(t, "the last prompt", gjson.Get(server.bodies[2], "messages").Raw, wire.List([]string{
			system, user, `{"role":"assistant","content":"said0 said0 ",` + call("c7"), result,
			`{"role":"assistant","content":"said1 said1 ",` + call("call00004"), `{"role":"tool","content":"text","tool_call_id":"call00004"}`,
		}))
		if again := gjson.Get(server.bodies[3], "messages.0.content").Str; !strings.HasPrefix(again, "Be brief.\n\n") {
			t.Errorf("the second play's system prompt is %q", again)
		}
	})
}

func TestNoSessionTakesThePlaceOfOneThatIsDueAsTheWindowShuts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := dataset.Turn{InputTokens: 50, Delay: 10*sec + 10*ms, Link: &dataset.Link{From: dataset.Fresh, Agent: 1}}
		r := newChatRig(t, &chatServer{}, sessions{{Turns: []dataset.Turn{{InputTokens: 100, OutputTokens: 5}, second}}})
		check(t, "sessions", len(r.play(t, Plan{Concurrency: 1, Duration: 10 * sec, AutoGrace: true})), 1)
	})
}

func TestAProbeOfSessionsThatAllPauseEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := sessions{{Turns: []dataset.Turn{{InputTokens: 100, OutputTokens: 5}, {InputTokens: 50, Delay: 1000 * time.Hour, ToolResult: true}}}}
		r, began := newChatRig(t, &chatServer{}, rows), time.Now()
		plan := auto(Plan{Concurrency: 2})
		plan.Probe = new(ProbePlan)
		check(t, "sessions that were primed", len(r.play(t, plan)), 2)
		between(t, "the probe's time", time.Since(began), time.Minute, 6*time.Minute)
	})
}

func TestSessionsBeginInMidlifeWithTheCachePrimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams = 8
		rows, lengths := drawSessions(3, 1, 60)
		server := &chatServer{perMessage: 4, perCall: 20}
		r := newChatRig(t, server, rows)
		plan := auto(Plan{Concurrency: streams, Duration: 20 * sec})
		for stage := range 2 {
			var primed meter.Micros
			var joined, primerTokens, primerHits int
			firstCall := meter.Never
			for _, records := range r.play(t, plan) {
				for i, record := range records {
					if record.Outcome != meter.OK {
						continue
					}
					between(t, "a length", float64(record.Input.N)/float64(lengths[0][i]), 0.98, 1.02)
					checkShape(t, server.bodies[number(record)])
					if record.Primer {
						check(t, "a primer", []any{record.Warmup, record.Joined, record.Output.N}, []any{true, true, 1})
						primed, primerTokens, primerHits = max(primed, ended(record)), primerTokens+record.Input.N, primerHits+record.Cached.N
						continue
					}
					if firstCall = min(firstCall, record.Start); record.Joined {
						joined++
					}
					if !record.Warmup {
						between(t, "the plan's error", math.Abs(record.PlannedCache-float64(record.Cached.N)/float64(record.Input.N)), 0, 0.02)
					}
				}
			}
			between(t, "calls of sessions that were joined", joined, 3*streams, math.MaxInt)
			between(t, "the first call after the last primer", (firstCall - primed).Duration(), 0, 5*sec)
			if stage > 0 {
				between(t, "the share of priming that a later stage finds cached", float64(primerHits)/float64(primerTokens), 0.8, 1)
			}
		}
	})
}

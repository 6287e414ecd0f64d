package truth

import (
	"context"
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tokenmeter/internal/client"
	"tokenmeter/internal/load"
	"tokenmeter/internal/meter"
	"tokenmeter/internal/wire"
)

var fleets = flag.Int("fleets", 12, "how many sets of replicas to draw")

// A policy chooses a gateway's replica for its nth request, given how many each has in flight.
type policy func(n int, inFlight []int, req wire.Request) int

func inTurn(n int, inFlight []int, _ wire.Request) int { return n % len(inFlight) }

func leastBusy(n int, inFlight []int, _ wire.Request) int {
	for inFlight[n%len(inFlight)] > slices.Min(inFlight) {
		n++
	}
	return n % len(inFlight)
}

func atRandom(n int, inFlight []int, _ wire.Request) int {
	return rand.New(rand.NewPCG(uint64(n), 3)).IntN(len(inFlight))
}

// A named engine puts its name in its records, as a client does.
type named struct {
	*engine
	name string
}

func (n named) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	result, sent := n.engine.Do(ctx, req, gate)
	if sent {
		result.Record.Replica = n.name
	}
	return result, sent
}

type gateway struct {
	load.Sender
	replicas []load.Replica
	choose   policy

	mu       sync.Mutex
	requests int
	inFlight []int
}

func (g *gateway) Do(ctx context.Context, req *wire.Request, gate func() bool) (*client.Result, bool) {
	if !gate() {
		return nil, false
	}
	g.mu.Lock()
	i := g.choose(g.requests, g.inFlight, *req)
	g.requests++
	g.inFlight[i]++
	g.mu.Unlock()
	result, sent := g.replicas[i].Sender.Do(ctx, req, func() bool { return true })
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inFlight[i]--
	return result, sent
}

func replicaName(i int) string { return "replica-" + strconv.Itoa(i) }

func (s *session) addReplicas() (stop func()) {
	var engines []*engine
	for i, own := range s.replicas {
		engines = append(engines, newEngine(own, s.seed+uint64(i+1)<<40))
		s.runner.Replicas = append(s.runner.Replicas, load.Replica{Sender: named{engines[i], replicaName(i)}, Pace: s.runner.Pace})
	}
	if s.policy != nil {
		s.runner.Sender = &gateway{Sender: s.engine, replicas: s.runner.Replicas, choose: s.policy, inFlight: make([]int, len(engines))}
		s.runner.Replicas = nil
	}
	return func() {
		for _, e := range engines {
			e.stop()
		}
	}
}

func (s *session) nameReplicas(stage *meter.Stage) {
	for i := range s.runner.Replicas {
		stage.Replicas = append(stage.Replicas, replicaName(i))
	}
	if s.policy != nil {
		stage.ReplicaHeader = "X-Replica"
	}
}

// drawReplicas draws a bench command as for one server, and has two to six equal ones share about that load each.
func drawReplicas(seed uint64) (c drawn, route string) {
	c = drawBench(seed)
	d := dice{rand.New(rand.NewPCG(seed, 4))}
	n, p := 2+d.IntN(5), &c.plan
	c.server.quota = 0
	c.replicas = slices.Repeat([]server{c.server}, n)
	for i := 1; i < n; i++ {
		c.replicas[i].pause = 0 // a hiccup befalls only one
	}
	if p.Concurrency > 1 {
		p.Concurrency = min(p.Concurrency, 64)*n + d.IntN(n)
	}
	p.Rate, p.Requests = p.Rate*float64(n), p.Requests*n
	route = []string{"direct", "direct", "direct", "in turn", "least busy", "at random"}[d.IntN(6)]
	c.policy = map[string]policy{"in turn": inTurn, "least busy": leastBusy, "at random": atRandom}[route]
	return c, route
}

func (s server) slowedBy(share float64) server {
	for _, cost := range []*time.Duration{&s.step, &s.perSequence, &s.perPromptToken} {
		*cost = time.Duration((1 + share) * float64(*cost))
	}
	return s
}

func marked(s *meter.Summary, has func(meter.Replica) bool) (names []string) {
	for _, r := range s.Replicas {
		if has(r) {
			names = append(names, r.URL)
		}
	}
	return names
}

func isSlow(r meter.Replica) bool { return r.Slow }
func isDead(r meter.Replica) bool { return r.Dead }

func TestEqualReplicasAreNotNamed(t *testing.T) {
	var notSlow, quiet score
	eachSeed(t, *fleets, func(t *testing.T, seed uint64) {
		c, route := drawReplicas(seed)
		s, _ := c.bench(t)
		note := findingOf(&s, "uneven_replicas").Message
		notSlow.add(marked(&s, isSlow) == nil)
		if quiet.add(note == ""); note != "" {
			t.Logf("%s\n%d replicas, %s: %s", c, len(c.replicas), route, note)
		}
		if dead := marked(&s, isDead); dead != nil {
			t.Errorf("%s\n%s: %s", c, route, findingOf(&s, "replica_down").Message)
		}
	})
	notSlow.atLeast(t, 0.95, "runs that call no replica slow")
	quiet.atLeast(t, 0.95, "runs with no note on a replica")
}

func TestASlowerReplicaIsNamed(t *testing.T) {
	var found, alone score
	eachSeed(t, *fleets, func(t *testing.T, seed uint64) {
		c, route := drawReplicas(seed)
		slow := int(seed) % len(c.replicas)
		c.replicas[slow] = c.replicas[slow].slowedBy(0.2)
		if slow == 0 {
			c.server = c.replicas[0] // the preflight is of the first
		}
		s, _ := c.bench(t)
		got := marked(&s, isSlow)
		alone.add(!slices.ContainsFunc(got, func(name string) bool { return name != replicaName(slow) }))
		hit := slices.Contains(got, replicaName(slow))
		if found.add(hit); !hit {
			t.Logf("%s\n%d replicas, %s, %d ok: %s", c, len(c.replicas), route, s.Requests.OK, findingOf(&s, "uneven_replicas").Message)
		}
	})
	found.atLeast(t, 0.7, "runs that name the replica that is 20% slower")
	alone.atLeast(t, 0.95, "runs that name no other")
}

// threeReplicas answer in about a second, and slow down as they fill.
func threeReplicas(input, output string) trial {
	s := server{step: 10 * ms, perSequence: 300 * time.Microsecond, perPromptToken: 100 * time.Microsecond, jitter: 0.1}
	c := newTrial(s, input, output)
	c.replicas = []server{s, s, s}
	return c
}

func TestAReplicaThatIsGivenMoreIsNotCalledSlow(t *testing.T) {
	for want, route := range map[string]policy{
		"more requests": func(n int, _ []int, _ wire.Request) int { return []int{0, 1, 0, 2, 0}[n%5] },
		"its prompts": func(n int, _ []int, req wire.Request) int {
			if words(req.Text()) > 280 {
				return 0
			}
			return 1 + n%2
		},
	} {
		for _, rate := range []float64{0, 30} {
			c := threeReplicas("20-400", "64")
			c.policy, c.plan.Rate = route, rate
			if rate == 0 {
				c.plan.Concurrency = 36
			}
			s, _ := c.bench(t)
			note := findingOf(&s, "uneven_replicas").Message
			if marked(&s, isSlow) != nil || !strings.HasPrefix(note, "replica-0 takes") || !strings.Contains(note, want) {
				t.Errorf("at a rate of %g, want a note on %s: %q", rate, want, note)
			}
		}
	}
}

func TestAReplicaWithASmallBatchIsSlowThoughItsTokensAreQuick(t *testing.T) {
	c := threeReplicas("64", "64")
	c.replicas[1].batch, c.plan.Concurrency = 4, 36
	s, _ := c.bench(t)
	if got := marked(&s, isSlow); !slices.Equal(got, []string{"replica-1"}) {
		t.Errorf("named %v: %s", got, s.Verdict.Findings)
	}
	for _, r := range s.Replicas {
		if *r.InFlight < 11.9 || *r.InFlight > 12.1 {
			t.Errorf("%s had %.1f of the 36 streams", r.URL, *r.InFlight)
		}
	}
}

func TestADeadReplicaFailsOnlyItsShare(t *testing.T) {
	for name, plan := range map[string]func(*load.Plan){
		"one stream": func(p *load.Plan) { p.Requests = 30 },
		"a count":    func(p *load.Plan) { p.Concurrency, p.Requests = 12, 240 },
		"streams":    func(p *load.Plan) { p.Concurrency = 13 },
		"a rate":     func(p *load.Plan) { p.Rate = 3 },
	} {
		// Answers take far longer than the pause of a refused stream.
		c := threeReplicas("64", "1000")
		c.replicas[2].outage = time.Hour
		plan(&c.plan)
		c.plan.Duration = 10 * time.Minute
		s, _ := c.bench(t)
		share := float64(s.Requests.Failed) / float64(s.Requests.Sent)
		if dead := marked(&s, isDead); !slices.Equal(dead, []string{"replica-2"}) || share < 0.3 || share > 0.4 || marked(&s, isSlow) != nil {
			t.Errorf("%s: %v are dead, and %.2f of the requests failed: %s", name, dead, share, s.Verdict.Findings)
		}
		if row := s.Replicas[2]; row.E2E != nil || *row.RequestsPerSecond != 0 || findingOf(&s, "replica_down").Severity != meter.Invalid {
			t.Errorf("%s: its failures pass for speed: %+v, %s", name, row, s.Verdict.Findings)
		}
	}
}

func TestAReplicaThatHangsOrIsDroppedIsDead(t *testing.T) {
	for want, befall := range map[string]func(*trial){
		"kept requests waiting": func(c *trial) { c.replicas[2].pauseAt, c.replicas[2].pause = 10*sec, time.Hour },
		"gave no answer":        func(c *trial) { c.replicas[2].pauseAt, c.replicas[2].pause = 0, time.Hour },
		"sent it no more": func(c *trial) {
			c.policy = func(n int, _ []int, _ wire.Request) int { return n % (3 - min(n/200, 1)) }
		},
	} {
		c := threeReplicas("64", "64")
		c.plan.Concurrency, c.plan.Duration = 12, 30*sec
		befall(&c)
		s, _ := c.bench(t)
		if dead := marked(&s, isDead); !slices.Equal(dead, []string{"replica-2"}) || !strings.Contains(findingOf(&s, "replica_down").Message, want) {
			t.Errorf("%s: %v are dead: %s", want, dead, s.Verdict.Findings)
		}
	}
}

package meter

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"tokenmeter/internal/vitals"
)

// The thresholds of a diagnosis. Below the first two there is too little evidence for any.
const (
	leastRequests = 10
	leastSamples  = 4

	// A wait matters if it is this share of the latency, and this many milliseconds.
	tellingShare = 0.25
	tellingWait  = 20

	fullCache  = 0.9
	roomyCache = 0.7

	// A stall is a gap this many times the usual one, and stalls matter if they make the
	// mean gap this many times the usual one.
	stallFactor = 3
	stallCost   = 1.2
)

// Headroom is the code of the one diagnosis that is good news.
const Headroom = "headroom"

// The codes of the diagnoses that show an engine at its limit.
const (
	diagnosedFullCache = "kv_cache_full"
	diagnosedQueueing  = "queueing"
)

// A Diagnosis says in plain words why the server was as fast as it was.
type Diagnosis struct {
	Code     string `json:"code"`
	Message  string `json:"message"`
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
}

// A patient is the evidence, with the engine's replicas that served the stage.
type patient struct {
	*Summary
	replicas []EngineModel // those with enough samples of their queue or cache
	settings vitals.Settings
}

func diagnose(s *Summary) []Diagnosis {
	found := []Diagnosis{}
	if s.Requests.OK < leastRequests || s.Ended == WorkerLost {
		return found
	}
	p := newPatient(s)
	// A full cache makes requests wait and stall too, and is then the thing to mend.
	candidates := []*Diagnosis{p.cacheFull()}
	if candidates[0] == nil {
		stalls := p.prefillStalls()
		candidates = append(candidates, p.queueing(stalls != nil), p.untimedWait(), stalls)
	}
	inTrouble := cmp.Or(candidates...) != nil
	if !s.hasFinding(ClientLag) { // our own lateness would pass for the server's
		candidates = append(candidates, p.lostOutside(inTrouble))
	}
	if !inTrouble {
		candidates = append(candidates, p.headroom())
	}
	for _, d := range candidates {
		if d != nil {
			found = append(found, *d)
		}
	}
	return found
}

func newPatient(s *Summary) patient {
	p := patient{Summary: s}
	if s.Engine == nil {
		return p
	}
	sampled := slices.DeleteFunc(slices.Clone(s.Engine.Models), func(m EngineModel) bool {
		level := cmp.Or(m.Waiting, m.KVCacheFullest)
		return level == nil || level.Samples < leastSamples
	})
	// In a Triton ensemble, the queue and the cache belong to a model that ours calls.
	generates := slices.ContainsFunc(s.Engine.Models, func(m EngineModel) bool { return m.Measured && valueOf(m.OutputTokens) > 0 })
	p.replicas = sampled
	if len(sampled) > 1 || generates {
		p.replicas = slices.DeleteFunc(sampled, func(m EngineModel) bool { return !m.Measured })
	}
	if served := slices.Concat(p.replicas, s.Engine.Models); len(served) > 0 {
		p.settings = vitals.SettingsOf(served[0].Engine)
	}
	return p
}

func (p patient) cacheFull() *Diagnosis {
	for _, m := range p.replicas {
		cache, preemptions := m.KVCacheFullest, valueOf(m.Preemptions)
		if cache == nil {
			continue
		}
		d := &Diagnosis{
			Code: diagnosedFullCache, Evidence: fmt.Sprintf("The cache was %.0f%% full on average, and %.0f%% at most", 100*cache.Mean, 100*cache.Max),
			Advice: "Lower the load or the lengths, or give the cache more room" + lookAt(p.settings.KVCache),
		}
		switch {
		// A cache that has just preempted is no longer full, so samples may miss its peak.
		case preemptions >= max(2, 0.01*float64(p.Requests.OK)) && cache.Max >= roomyCache:
			d.Message = "The KV cache is full, so the engine stops running requests and computes them again."
			d.Evidence += fmt.Sprintf("; there were %.0f preemptions for %d requests.", preemptions, p.Requests.Sent)
		case cache.Mean >= fullCache && usuallyBusy(m.Waiting):
			d.Message = "The KV cache is full, so requests wait for room in it."
			d.Evidence += fmt.Sprintf("; %.1f requests were waiting on average.", m.Waiting.Mean)
		default:
			continue
		}
		return d
	}
	return nil
}

func usuallyBusy(level *vitals.Level) bool { return level != nil && 2*level.Busy >= level.Samples }

func telling(wait, latency float64) bool { return wait >= max(tellingWait, tellingShare*latency) }

func (p patient) queueing(prefillStalls bool) *Diagnosis {
	var evidence []string
	var waiting, running float64
	for _, m := range p.replicas {
		if usuallyBusy(m.Waiting) && m.Running != nil {
			waiting, running = waiting+m.Waiting.Mean, running+m.Running.Mean
		}
	}
	switch latency := cmp.Or(p.Metrics[TTFT], p.Metrics[E2E]); {
	case p.Split != nil && p.Split.Queue != nil:
		if !telling(*p.Split.Queue, p.Split.TTFT) {
			return nil
		}
		evidence = append(evidence, fmt.Sprintf("Of %s, %.0f ms were spent in the engine's queue.", p.meanTTFT(), *p.Split.Queue))
	// By Little's law, the mean wait is the queue's length over the rate through it.
	case waiting == 0, p.rateThroughQueue() == 0, !telling(1000*waiting/p.rateThroughQueue(), latency.Mean):
		return nil
	}
	if waiting > 0 {
		evidence = append(evidence, fmt.Sprintf("On average %.1f requests were waiting and %.1f running.", waiting, running))
	}
	d := &Diagnosis{
		Code: diagnosedQueueing, Message: "Requests wait for their turn: more arrive than the engine starts at once.", Evidence: strings.Join(evidence, " "),
		Advice: "Lower the load, add a replica, or let the engine take on more" + lookAt(p.settings.Batch),
	}
	switch spare := p.withNoQueue(); {
	case waiting > 0 && spare > 0:
		d.Evidence += fmt.Sprintf(" Yet nothing waited on %d of the %d replicas.", spare, len(p.replicas))
		d.Advice = "Look at how the load is shared among them, and at whether their settings differ."
	case prefillStalls:
		d.Advice = "They may be waiting for others' prefill, which a larger batch would not mend. If not, let the engine take on more" + lookAt(p.settings.Batch)
	}
	return d
}

// untimedWait is for an engine that neither times nor shows its queue. A gateway would look
// the same, so it names the run that tells them apart.
func (p patient) untimedWait() *Diagnosis {
	// Requests that run together wait for a prefill or two of each other's, in no queue.
	const leastInFlight, leastPrefills = 1.5, 3
	split, inFlight := p.Split, valueOf(p.Load.Achieved.Concurrency)
	switch {
	case split == nil, split.Queue != nil, split.Prefill == nil, split.Unexplained == nil, inFlight < leastInFlight,
		*split.Unexplained < max(tellingWait, leastPrefills**split.Prefill),
		p.Engine != nil && slices.ContainsFunc(p.Engine.Models, func(m EngineModel) bool { return m.Waiting != nil }),
		slices.ContainsFunc([]string{HiddenReasoning, BufferedStream, ClientLag}, p.hasFinding):
		return nil
	}
	var setting string
	if strings.HasPrefix(p.Protocol, "ollama-") {
		setting = "OLLAMA_NUM_PARALLEL"
	}
	return &Diagnosis{
		Code: "untimed_wait", Message: "Requests may be waiting for their turn, in a queue that the engine does not show.",
		Evidence: fmt.Sprintf("With %.1f in flight, prefill took only %.0f ms of %s.", inFlight, *split.Prefill, p.meanTTFT()),
		Advice:   "Try -c 1. If the wait stays, look at the network and any gateway. If it goes, let the engine take on more" + lookAt(setting),
	}
}

// withNoQueue counts the replicas that do the whole of a request and never had one waiting.
func (p patient) withNoQueue() (n int) {
	for _, m := range p.replicas {
		if m.Role == "" && m.Waiting != nil && m.Waiting.Busy == 0 {
			n++
		}
	}
	return n
}

// rateThroughQueue is in requests a second. Other clients' requests share the queue, so it
// takes the engine's count of them or, failing that, goes by their tokens.
func (p patient) rateThroughQueue() float64 {
	ours := valueOf(p.RequestsPerSecond)
	var all float64
	for _, m := range p.replicas {
		if m.Role != "prefill" {
			all += valueOf(m.RequestRate)
		}
	}
	if all == 0 && p.tokenResult() == EngineCountedMore {
		all = ours * valueOf(ratio(valueOf(p.Engine.Tokens.EngineOutput), p.Engine.Tokens.OurOutput))
	}
	return max(ours, all)
}

// prefillStalls looks for streams that mostly run evenly, and pause for about as long as
// the engine says that prefill takes.
func (p patient) prefillStalls() *Diagnosis {
	gaps, stall, others := p.Metrics[ITL], p.Metrics[Stall], valueOf(p.Load.Achieved.Concurrency)-1
	if gaps == nil || stall == nil || p.Split == nil || p.Split.Prefill == nil || others < 0.5 {
		return nil
	}
	prefill, pause := *p.Split.Prefill, stall.P50-gaps.P50
	if pause < tellingWait || stall.P50 < stallFactor*gaps.P50 || gaps.Mean < stallCost*gaps.P50 ||
		pause < prefill/2 || pause > 1.5*prefill*max(others, 1) || p.hasFinding(BufferedStream) {
		return nil
	}
	return &Diagnosis{
		Code: "prefill_stalls_decode", Message: "Answers pause while the engine reads other requests' prompts.",
		Evidence: fmt.Sprintf("The usual gap between tokens is %.1f ms and the mean %.1f ms; the typical answer has one of %.0f ms, and a prefill takes %.0f ms.",
			gaps.P50, gaps.Mean, stall.P50, prefill),
		Advice: "Prefill in smaller chunks, or on servers of its own" + lookAt(p.settings.Prefill),
	}
}

func (p patient) lostOutside(inTrouble bool) *Diagnosis {
	// Beside a long queue, a few requests more or less on one side move a mean a lot.
	if p.Split == nil || p.Split.Outside == nil || !telling(*p.Split.Outside, p.Split.TTFT) || inTrouble && p.Split.Approximate {
		return nil
	}
	return &Diagnosis{
		Code: "outside_engine", Message: "Much of the wait for a first token is lost outside the engine.",
		Evidence: fmt.Sprintf("Of %s, the engine accounts for only %.0f ms.", p.meanTTFT(), p.Split.TTFT-*p.Split.Outside),
		Advice:   "Look at the network, any gateway or proxy, and the CPU of the server's front end; to tell them apart, measure from beside the engine.",
	}
}

// headroom needs every replica to show both an empty queue and room in its cache. It can
// promise nothing, since a batch that is just full looks the same.
func (p patient) headroom() *Diagnosis {
	const mostBusy = 0.05
	var running, fullest float64
	for _, m := range p.replicas {
		if m.Waiting == nil || m.Running == nil || m.KVCacheFullest == nil || valueOf(m.Preemptions) > 0 ||
			float64(m.Waiting.Busy) > mostBusy*float64(m.Waiting.Samples) {
			return nil
		}
		running, fullest = running+m.Running.Mean, max(fullest, m.KVCacheFullest.Max)
	}
	missed := p.Objectives != nil && !p.Objectives.Met
	if running == 0 || fullest > roomyCache || missed || p.Requests.Failed > 0 || p.hasFinding(engineMetrics) || p.Overloaded() {
		return nil
	}
	return &Diagnosis{
		Code: Headroom, Message: "The engine shows no sign of a limit, so it may take more requests, though each may then be slower.",
		Evidence: fmt.Sprintf("Its queue stayed empty with %.1f running on average, and the KV cache was at most %.0f%% full.", running, math.Ceil(100*fullest)),
		Advice:   "Raise -c or --rate to find its limit.",
	}
}

// WithdrawHeadroom takes that diagnosis from the stages of a sweep or a search that found the
// limit, which one stage alone could not see. Either may be nil.
func WithdrawHeadroom(stages []Summary, sweep *Sweep, capacity *Capacity) {
	limited := capacity != nil && capacity.High != nil && capacity.Result != ClientLimit
	if sweep != nil {
		limited = len(sweep.Knees) > 0 || slices.ContainsFunc(sweep.MissingKnees, func(m MissingKnee) bool { return m.Go == GoLower || m.Go == GoNearby })
	}
	if !limited {
		return
	}
	for i := range stages {
		stages[i].Diagnosis = slices.DeleteFunc(stages[i].Diagnosis, func(d Diagnosis) bool { return d.Code == Headroom })
	}
}

func (p patient) meanTTFT() string {
	if p.Overloaded() {
		return fmt.Sprintf("a mean TTFT of at least %.0f ms", p.Split.TTFT)
	}
	return fmt.Sprintf("a mean TTFT of %.0f ms", p.Split.TTFT)
}

// lookAt ends a sentence of advice.
func lookAt(setting string) string {
	if setting == "" {
		return "."
	}
	return ": look at " + setting + "."
}

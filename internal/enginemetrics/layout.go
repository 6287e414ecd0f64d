package enginemetrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A layout says which of a page's series make each quantity. It holds no values, so it
// serves for as long as pages have the same series. All its lists are sorted, so that
// sums round alike however a page is ordered.
type layout struct {
	models, gpus []subjectLayout
	// startTime is nil if a relay has put several processes on the page. Then each counter
	// speaks for itself.
	startTime *series
}

type subjectLayout struct {
	Subject
	feeds []feed
}

// A feed is the series behind one quantity of one subject.
type feed struct {
	quantity Quantity
	source   source
	replicas []replica
	series   []*series
}

// A replica is an independent part of a server. Its ranks each report the whole of it.
type replica []rank

// A rank holds a series, or nil, for each of a source's operands, and a timing's buckets.
type rank struct {
	operands []*series
	buckets  []*series
}

// byName holds series under their names.
type byName map[string][]*series

func newLayout(p *page, table *Table, clean func(string) string) (*layout, error) {
	l, all := &layout{}, byName{}
	for _, s := range p.series {
		all[s.name] = append(all[s.name], s)
	}
	if times := all[startTime]; len(times) == 1 {
		l.startTime = times[0]
	}
	switching := modelsThatSwitchRoles(p.series)
	models := all.split(p.dialect.modelNames, func(s *series) Subject { return modelOf(s, switching, clean) })
	p.dialect.adoptUnlabelled(models)

	// A relay may put an exporter's GPUs on an engine's page.
	var gpus map[Subject]byName
	var ofGPUs *dialect
	for _, ofGPUs = range slices.Concat([]*dialect{p.dialect}, table.dialects) {
		if gpus = all.split(ofGPUs.gpuNames, func(s *series) Subject { return gpuOf(s, clean) }); len(gpus) > 0 {
			break
		}
	}
	if n := max(len(models), len(gpus)); n > MaxSubjects {
		return nil, fmt.Errorf("the page has %d models or GPUs, and the limit is %d", n, MaxSubjects)
	}
	l.models, l.gpus = p.dialect.layOut(models, false), ofGPUs.layOut(gpus, true)
	return l, nil
}

// modelsThatSwitchRoles finds the models of SGLang servers that may change between prefill
// and decode. Their front end goes on naming the role that they began with.
func modelsThatSwitchRoles(all []*series) map[string]bool {
	models := map[string]bool{}
	for _, s := range all {
		if labelValue(s.labels, "engine_type") == "dynamic" {
			models[labelValue(s.labels, "model_name")] = true
		}
	}
	return models
}

func modelOf(s *series, switching map[string]bool, clean func(string) string) Subject {
	var model Subject
	// Some builds of TensorRT-LLM fill the label with this word.
	name := labelValue(s.labels, "model_name", "served_model_name", "model")
	if name != "undefined" {
		model.Name = clean(name)
	}
	if role := labelValue(s.labels, "engine_type"); (role == Prefill || role == Decode) && !switching[name] {
		model.Role = role
	}
	return model
}

func gpuOf(s *series, clean func(string) string) Subject {
	return Subject{Name: clean(labelValue(s.labels, "UUID", "gpu_uuid", "uuid", "gpu")), Role: clean(labelValue(s.labels, "gpu"))}
}

// split sorts the series of some names by their subjects. It leaves out a subject that has
// never had a value, which an odd line may have made up.
func (all byName) split(names map[string]bool, subjectOf func(*series) Subject) map[Subject]byName {
	subjects, valued := map[Subject]byName{}, map[Subject]bool{}
	for name := range names {
		for _, s := range all[name] {
			subject := subjectOf(s)
			if subjects[subject] == nil {
				subjects[subject] = byName{}
			}
			subjects[subject][name] = append(subjects[subject][name], s)
			valued[subject] = valued[subject] || !s.blank || s.base.origin == seen
		}
	}
	maps.DeleteFunc(subjects, func(subject Subject, _ byName) bool { return !valued[subject] })
	return subjects
}

// adoptUnlabelled gives a page's only model the names that are not labelled with one.
func (d *dialect) adoptUnlabelled(models map[Subject]byName) {
	unlabelled := models[Subject{}]
	var ofServer int
	for _, q := range []Quantity{PrefixCacheOn, FrontCPU} {
		if slices.ContainsFunc(d.sources[q], unlabelled.has) {
			ofServer++
		}
	}
	if len(models) != 2 && len(unlabelled) == ofServer {
		delete(models, Subject{}) // what could be any model's is no model of its own
		return
	}
	if unlabelled == nil || len(models) != 2 {
		return
	}
	delete(models, Subject{})
	for _, only := range models {
		for name, list := range unlabelled {
			if only[name] == nil {
				only[name] = list
			}
		}
	}
}

func (d *dialect) layOut(subjects map[Subject]byName, ofGPU bool) (layouts []subjectLayout) {
	quantities := slices.Sorted(maps.Keys(d.sources))
	for _, subject := range slices.SortedFunc(maps.Keys(subjects), Subject.compare) {
		l, own := subjectLayout{Subject: subject}, subjects[subject]
		if !ofGPU {
			l.Role = cmp.Or(l.Role, d.Role)
		}
		for _, q := range quantities {
			if i := slices.IndexFunc(d.sources[q], own.has); i >= 0 && q.ofGPU() == ofGPU {
				l.feeds = append(l.feeds, d.newFeed(q, d.sources[q][i], own))
			}
		}
		layouts = append(layouts, l)
	}
	return layouts
}

func (all byName) has(s source) bool {
	for _, operand := range s.operands {
		if !operand.optional && !slices.ContainsFunc(all[operand.name], operand.matches) {
			return false
		}
	}
	return true
}

func (d *dialect) newFeed(q Quantity, src source, own byName) feed {
	f := feed{quantity: q, source: src}
	replicas := map[string]map[string]*rank{}
	for i, picked := range src.selectors() {
		for _, s := range own[picked.name] {
			if !picked.matches(s) {
				continue
			}
			// A label that picks an operand says nothing of whose it is.
			replicaKey := s.key(func(label string) bool { return !picked.picksBy(label) && !d.mirrors(q, label) })
			rankKey := s.key(func(label string) bool { return !picked.picksBy(label) && d.mirrors(q, label) })
			if replicas[replicaKey] == nil {
				replicas[replicaKey] = map[string]*rank{}
			}
			r := replicas[replicaKey][rankKey]
			if r == nil {
				r = &rank{operands: make([]*series, len(src.operands))}
				replicas[replicaKey][rankKey] = r
			}
			if i < len(src.operands) {
				r.operands[i] = s
			} else {
				r.buckets = append(r.buckets, s)
			}
			f.series = append(f.series, s)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(replicas)) {
		f.replicas = append(f.replicas, sortRanks(replicas[key]))
	}
	return f
}

func sortRanks(ranks map[string]*rank) (sorted replica) {
	for _, key := range slices.Sorted(maps.Keys(ranks)) {
		slices.SortFunc(ranks[key].buckets, func(a, b *series) int { return cmp.Compare(a.bound, b.bound) })
		sorted = append(sorted, *ranks[key])
	}
	return sorted
}

// mirrors reports whether series that differ only in a label are copies of each other.
func (d *dialect) mirrors(q Quantity, label string) bool {
	if q.ofGPU() {
		// A card shows up once for each of its pods and MIG instances. Only its memory is
		// shared out among the instances.
		return label != "GPU_I_ID" || q != GPUMemoryUsed && q != GPUMemoryTotal
	}
	return slices.Contains(d.Mirrors, label)
}

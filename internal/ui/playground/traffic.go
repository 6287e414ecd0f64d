package playground

import "sync"

// traffic knows the answers under way, from every page. Those on one machine slow each other.
type traffic struct {
	mu       sync.Mutex
	machines map[*Answer]string
}

func (t *traffic) enter(a *Answer) (leave func()) {
	machine := a.endpoint.View().Machine
	t.mu.Lock()
	defer t.mu.Unlock()
	for other, itsMachine := range t.machines {
		if itsMachine == machine {
			other.crowded.Store(true)
			a.crowded.Store(true)
		}
	}
	if t.machines == nil {
		t.machines = map[*Answer]string{}
	}
	t.machines[a] = machine
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.machines, a)
	}
}

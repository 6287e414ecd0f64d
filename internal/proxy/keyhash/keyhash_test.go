package keyhash

import (
	"strconv"
	"testing"
)

// Ledgers hold these names, so they may never change. They were worked out with Python's hashlib.
const plain, slow = "accf26ecc028c4e5", "d2751c774d8e7a66"

func TestNames(t *testing.T) {
	if got := Plain("CANARY-123"); got != plain || Slow(got) != slow {
		t.Errorf("got %s and %s", got, Slow(got))
	}
}

func TestAFloodOfKeysLeavesKnownOnesTheirNames(t *testing.T) {
	var c Cache
	c.Slow(plain)
	first := c.find("first")
	for i := range mostWaiting - 1 {
		c.find(strconv.Itoa(i))
	}
	if known, late := c.Slow(plain), c.Slow("late"); known != slow || late != Unnamed {
		t.Errorf("in a flood: %s and %s", known, late)
	}
	first()
	if late := c.Slow("late"); late != Slow("late") {
		t.Errorf("with room again: %s", late)
	}
}

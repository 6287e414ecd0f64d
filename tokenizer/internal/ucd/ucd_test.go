package ucd

import (
	"strings"
	"testing"
)

func TestCategoriesAreUnicode16(t *testing.T) {
	const addedIn16, addedIn17 = 0x10D50, 0x323B0
	if CategoryOf(addedIn16) != Lu || CategoryOf(addedIn17) != Cn {
		t.Errorf("got %b and %b", CategoryOf(addedIn16), CategoryOf(addedIn17))
	}
}

func TestForms(t *testing.T) {
	acutes, dots := strings.Repeat("\u0301", 40), strings.Repeat("\u0323", 40)
	for _, c := range []struct {
		form       Form
		text, want string
	}{
		{NFC, "xa" + acutes + dots + "y", "x\u1ea1" + dots[2:] + acutes + "y"},
		{NFC, "\u1112\u1161\u11ab\u212b\u0958", "\ud55c\u00c5\u0915\u093c"},
		{NFD, "\ud55c\u00e9\ufb01", "\u1112\u1161\u11abe\u0301\ufb01"},
		{NFKC, "\ufb01\uff76\uff9e", "fi\u30ac"},
		{NFKD, "\u00b2\u32ff", "2\u32ff"}, // the second came after Unicode 9
	} {
		if got := c.form.Apply(c.text); got != c.want {
			t.Errorf("%+q became %+q, want %+q", c.text, got, c.want)
		}
	}
}

package benchmark

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync"

	"tokenmeter/internal/config"
	"tokenmeter/internal/target"
)

// The keys that have rules of their own.
const (
	urlKey      = "url"
	replicasKey = "replica-urls"
	classesKey  = "classes"
	apiKeyKey   = "api-key"
	headerKey   = "header"
	extraKey    = "extra"
	labelKey    = "label"
)

// A field is a keyed one of a Spec or a Class.
type field struct {
	slot
	value reflect.Value
	// varying holds a think time that is not one number. It is nil for every other key.
	varying **Pause
}

// A slot is where a key's field lies in a Spec or a Class.
type slot struct {
	key   string
	tag   reflect.StructTag
	index int
}

// Every flag of every command looks its key up as the program starts, so the types are read only once.
var specSlots, classSlots = sync.OnceValue(readSlots[Spec]), sync.OnceValue(readSlots[Class])

func readSlots[T Spec | Class]() (slots []slot) {
	for described := range reflect.TypeFor[T]().Fields() {
		if key := described.Tag.Get("key"); key != "" {
			slots = append(slots, slot{key, described.Tag, described.Index[0]})
		}
	}
	return slots
}

func slotsOf[T Spec | Class](of *T) []slot {
	if _, isSpec := any(of).(*Spec); isSpec {
		return specSlots()
	}
	return classSlots()
}

func (s slot) in(of any) field {
	whole := reflect.ValueOf(of).Elem()
	f := field{slot: s, value: whole.Field(s.index)}
	if s.key == "think-time" {
		f.varying, _ = reflect.TypeAssert[**Pause](whole.FieldByName("ThinkTimes").Addr())
	}
	return f
}

func fieldsOf[T Spec | Class](of *T) iter.Seq[field] {
	return func(yield func(field) bool) {
		for _, s := range slotsOf(of) {
			if !yield(s.in(of)) {
				return
			}
		}
	}
}

// fieldOf takes a key in any case, and with underscores for its dashes.
func fieldOf[T Spec | Class](of *T, key string) (field, bool) {
	key = config.NormalKey(key)
	for _, s := range slotsOf(of) {
		if s.key == key || flagOf(s.key) == key {
			return s.in(of), true
		}
	}
	return field{}, false
}

func keysOf[T Spec | Class]() (keys []string) {
	for f := range fieldsOf(new(T)) {
		keys = append(keys, f.key)
	}
	return keys
}

// flagOf returns the name of a key's flag. Each --class gives one of the classes.
func flagOf(key string) string {
	if key == classesKey {
		return "class"
	}
	return key
}

// fillIn gives each field that is zero the value that it has in defaults.
func fillIn[T Spec | Class](to, defaults *T) {
	for f := range fieldsOf(to) {
		if f.isSet() {
			continue
		}
		from := f.in(defaults)
		f.value.Set(from.value)
		if f.varying != nil {
			*f.varying = *from.varying
		}
	}
}

// Keys returns those of a Spec.
func Keys() []string { return keysOf[Spec]() }

// Get returns the value of a key as it would be typed. A repeatable flag may have several, and a key that is not set has none.
func (s *Spec) Get(key string) []string {
	if f, ok := fieldOf(s, key); ok {
		return f.texts()
	}
	return nil
}

// Set takes the value of a key as it is typed after its flag. Its error gives only the cause, and
// never quotes a value that may be secret.
//
// A repeatable flag adds to its list. Any value replaces what [ReadConfig] gave the key, except
// that a header, an extra field or a label replaces only the one of its name.
func (s *Spec) Set(key, text string) error {
	f, ok := fieldOf(s, key)
	if !ok {
		return fmt.Errorf("unknown key %.40q", key)
	}
	if f.key == urlKey { // it stands for all the servers that the file named
		s.forget(replicasKey)
	}
	var kept []fileValue
	for _, v := range s.file.values {
		if v.key != f.key || isNamed(f.key) && nameIn(f.key, v.text) != nameIn(f.key, text) {
			kept = append(kept, v)
		} else if f.isRepeatable() {
			f.remove(v.text)
		}
	}
	s.file.values = kept
	return f.set(text)
}

// forget drops from a list what [ReadConfig] gave it.
func (s *Spec) forget(key string) {
	f, _ := fieldOf(s, key)
	for _, v := range s.fromFile(key) {
		f.remove(v.text)
	}
	s.file.values = slices.DeleteFunc(slices.Clone(s.file.values), func(v fileValue) bool { return v.key == key })
}

// isNamed reports whether each of a key's values opens with a name of its own.
func isNamed(key string) bool { return key == headerKey || key == extraKey || key == labelKey }

// nameIn returns that name.
func nameIn(key, text string) string {
	if key != headerKey {
		name, _, _ := strings.Cut(text, "=")
		return name
	}
	header, _ := target.ParseHeaders([]string{text}) // one that is not valid is refused later
	for name := range header {
		return name
	}
	return ""
}

// setFor returns the keys that are set, of those that serve only one purpose.
func (s *Spec) setFor(purpose string) []string { return keysSetFor(s, purpose) }

func keysSetFor[T Spec | Class](of *T, purpose string) (keys []string) {
	for f := range fieldsOf(of) {
		if f.tag.Get("for") == purpose && f.isSet() {
			keys = append(keys, f.key)
		}
	}
	return keys
}

func (f field) isSet() bool {
	return f.varies() || !f.value.IsZero() && (f.value.Kind() != reflect.Slice || f.value.Len() > 0)
}

func (f field) varies() bool { return f.varying != nil && *f.varying != nil && f.value.IsZero() }

// isRepeatable reports whether each text adds to a list. A list to sweep is given whole.
func (f field) isRepeatable() bool {
	switch f.value.Interface().(type) {
	case []string, []Class:
		return true
	}
	return false
}

// remove leaves the old list as it was, since a copy of the Spec may share it.
func (f field) remove(text string) {
	if i := slices.Index(f.texts(), text); i >= 0 {
		f.value.Set(reflect.AppendSlice(f.value.Slice3(0, i, i), f.value.Slice(i+1, f.value.Len())))
	}
}

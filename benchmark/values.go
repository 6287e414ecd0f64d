package benchmark

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"

	"tokenmeter/internal/config"
	"tokenmeter/internal/scrub"
)

// This file turns the text of a flag, a config file or a form into a field's value, and back.

const auto = "auto"

func (f field) set(text string) error {
	var err error
	switch {
	case f.varying != nil:
		err = f.setThinkTime(text)
	case f.isRepeatable():
		err = f.add(text)
	case f.value.Kind() == reflect.Slice:
		err = f.setSweep(text)
	default:
		err = f.parse(text, f.value)
	}
	// Zero stands for a field that was left out, so where it would mean something else it is refused.
	if example := f.tag.Get("example"); err == nil && example != "" && !f.isSet() {
		if _, isTime := f.value.Interface().(time.Duration); isTime {
			return errors.New("it must be above zero, as in " + example)
		}
		return fmt.Errorf("it names no %s: leave it out, or give a value, as in %s", f.key, example)
	}
	return err
}

func (f field) setThinkTime(text string) error {
	pause, err := ParsePause(text)
	if err != nil {
		return err
	}
	f.value.SetZero()
	if *f.varying = &pause; pause.IsFixed() {
		*f.varying = nil
		f.value.Set(reflect.ValueOf(new(pause.Mean())))
	}
	return nil
}

func (f field) add(text string) error {
	items := []string{text}
	if f.tag.Get("list") == "commas" {
		var err error
		if items, err = splitCSV(text); err != nil {
			return errors.New(`want values between commas, with "quotes" around one that holds a comma`)
		}
	}
	for _, item := range items {
		value := reflect.New(f.value.Type().Elem()).Elem()
		if err := f.parse(item, value); err != nil {
			return err
		}
		n := f.value.Len()
		f.value.Set(reflect.Append(f.value.Slice3(0, n, n), value))
	}
	return nil
}

func (f field) setSweep(text string) error {
	parts := strings.Split(text, ",")
	values := reflect.MakeSlice(f.value.Type(), len(parts), len(parts))
	seen := map[any]bool{}
	for i, part := range parts {
		part = strings.TrimSpace(part)
		if i > 0 && len(part) == len("000") && part[0] == '0' && !strings.Contains(part, ".") {
			return errors.New("a comma makes a list: write thousands without one")
		}
		if err := f.parse(part, values.Index(i)); err != nil {
			return err
		}
		value := values.Index(i).Interface()
		if seen[value] {
			return fmt.Errorf("%s is in the list twice: to measure it again, use --repeat", part)
		}
		seen[value] = true
	}
	f.value.Set(values)
	return nil
}

func (f field) parse(text string, into reflect.Value) (err error) {
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch value := into.Addr().Interface().(type) {
	case *string:
		*value = text
	case *bool:
		*value, err = parseBool(text)
	case *int:
		if f.key != depthKey {
			*value, err = config.ParseCount(text)
		} else if text != "0" {
			if *value, err = config.ParseCount(text); err != nil {
				err = errors.New("want a whole number, 0 or more")
			}
		}
	case *uint64:
		if *value, err = strconv.ParseUint(text, 0, 64); err != nil {
			err = errors.New("want a whole number, 0 or more")
		}
	case *float64:
		var low, high float64
		_, _ = fmt.Sscanf(f.tag.Get("range"), "%g,%g", &low, &high) // a test reads every tag
		*value, err = config.ParseNumber(text, low, high)
	case *time.Duration:
		*value, err = config.ParseTime(text)
	case *Length:
		*value, err = ParseLength(text)
	case *Pause:
		*value, err = ParsePause(text)
	case *Phase:
		*value, err = parsePhase(text, f.key == "warmup")
	case *Class:
		*value, err = parseClass(text)
	}
	return err
}

// texts returns what set would take to give the field its value.
func (f field) texts() (texts []string) {
	switch {
	case !f.isSet():
		return nil
	case f.varies():
		return []string{(*f.varying).String()}
	case f.value.Kind() != reflect.Slice:
		return []string{format(reflect.Indirect(f.value).Interface())}
	}
	for _, item := range f.value.Seq2() {
		text := format(item.Interface())
		if f.tag.Get("list") == "commas" {
			text = joinCSV([]string{text})
		}
		texts = append(texts, text)
	}
	if f.isRepeatable() {
		return texts
	}
	return []string{strings.Join(texts, ",")}
}

func format(value any) string {
	switch v := value.(type) {
	case float64:
		return config.FormatNumber(v)
	case time.Duration:
		return config.FormatTime(v)
	case Phase:
		if v.Auto {
			return auto
		} else if v.Requests != 0 {
			return format(v.Requests)
		}
		return format(v.Time)
	case Class:
		var pairs []string
		for f := range fieldsOf(&v) {
			if f.isSet() || f.key == "dataset" && v.NoDataset {
				pairs = append(pairs, f.key+"="+firstOf(f.texts()))
			}
		}
		return cmp.Or(joinCSV(pairs), "name=")
	}
	return fmt.Sprint(value)
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "on":
		return true, nil
	case "false", "f", "0", "no", "off":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func parsePhase(text string, takesRequests bool) (p Phase, err error) {
	if strings.EqualFold(text, auto) {
		return Phase{Auto: true}, nil
	}
	if count, err := strconv.Atoi(text); takesRequests && err == nil && count >= 0 {
		return Phase{Requests: count}, nil
	}
	switch p.Time, err = config.ParseTime(text); {
	case err != nil && takesRequests:
		return p, errors.New("want a time such as 10s, a number of requests, or " + auto)
	case err != nil:
		return p, fmt.Errorf("%w, or %s", err, auto)
	}
	return p, nil
}

func parseClass(text string) (class Class, err error) {
	pairs, err := splitCSV(text)
	if err != nil || len(pairs) == 0 {
		return class, errors.New(`want KEY=VALUE pairs between commas, with "quotes" around a pair that holds one`)
	}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		f, known := fieldOf(&class, key)
		if !found && key != "" && unicode.IsDigit(rune(key[0])) {
			return class, fmt.Errorf("%q stands alone, since a comma ends a pair: a class takes no list, and thousands are written without a comma", scrub.Line(pair))
		}
		if !found || !known {
			return class, fmt.Errorf("%q is not KEY=VALUE with a known key: use %s", scrub.Line(pair), strings.Join(keysOf[Class](), ", "))
		}
		if value = strings.TrimSpace(value); f.key == "weight" {
			value = strings.TrimSuffix(value, "%")
		}
		if err := f.set(value); err != nil {
			return class, fmt.Errorf("%s: %w", f.key, err)
		}
		if f.key == "dataset" {
			class.NoDataset = value == ""
		}
	}
	return class, nil
}

func splitCSV(text string) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	return csv.NewReader(strings.NewReader(text)).Read()
}

func joinCSV(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}

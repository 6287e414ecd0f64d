package cli

import (
	"cmp"
	"encoding/csv"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"tokenmeter/internal/config"
)

const (
	headerFlag = "header"
	extraFlag  = "extra"
)

// isKeyed reports whether each of a flag's values opens with a name of its own.
func isKeyed(flag string) bool { return flag == headerFlag || flag == extraFlag }

// fieldName returns the name in a value of a keyed flag.
func fieldName(flag, text string) string {
	if flag != headerFlag {
		name, _, _ := strings.Cut(text, "=")
		return name
	}
	header, _ := parseHeaders([]string{text}) // one that is not valid is refused later
	for name := range header {
		return name
	}
	return ""
}

func isRepeatable(flag *pflag.Flag) bool {
	_, ok := flag.Value.(pflag.SliceValue)
	return ok
}

func givenValues(flag *pflag.Flag) []string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return slices.Clone(list.GetSlice())
	}
	return []string{flag.Value.String()}
}

// flagValues turns a key of a file in dir into what would be typed for its flag.
func flagValues(flag *pflag.Flag, item config.Value, dir string) ([]fileValue, error) {
	if isKeyed(flag.Name) && item.Kind == config.Mapping {
		return fieldValues(flag.Name, item)
	}
	if !isRepeatable(flag) {
		text, err := joined(item)
		if err != nil {
			return nil, valueError(item.Line, item.Key, err)
		}
		if flag.Value.Type() == "bool" {
			text = cmp.Or(map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[strings.ToLower(text)], text)
		}
		return []fileValue{{line: item.Line, text: anchored(flag.Name, text, dir)}}, nil
	}
	var values []fileValue
	for _, element := range item.List() {
		switch {
		case element.Kind == config.Mapping && isKeyed(flag.Name):
			fields, err := fieldValues(flag.Name, element)
			if err != nil {
				return nil, err
			}
			values = append(values, fields...)
		case element.Kind == config.Mapping && flag.Name == classFlag:
			text, err := classText(element, dir)
			if err != nil {
				return nil, err
			}
			values = append(values, fileValue{line: element.Line, text: text})
		case flag.Name == classFlag:
			return nil, valueError(element.Line, item.Key, errors.New("want a list of maps, as in - {name: chat, weight: 70}"))
		default:
			text, err := joined(element)
			if err != nil {
				return nil, valueError(element.Line, item.Key, err)
			}
			values = append(values, fileValue{line: element.Line, text: anchored(flag.Name, text, dir)})
		}
	}
	return values, nil
}

// joined returns a scalar, or a list of them with commas between.
func joined(value config.Value) (string, error) {
	var parts []string
	for _, part := range value.List() {
		switch part.Kind {
		case config.Scalar:
			parts = append(parts, part.Text)
		case config.Null:
			return "", errors.New("it has no value: give one, or remove the key")
		default:
			return "", errors.New("want a value or a list of values, with nothing nested in it")
		}
	}
	if len(parts) == 0 {
		return "", errors.New("the list is empty: give a value, or remove the key")
	}
	return strings.Join(parts, ","), nil
}

// fieldValues turns a map into headers or extra fields.
func fieldValues(flag string, fields config.Value) ([]fileValue, error) {
	var values []fileValue
	for _, field := range fields.Items {
		separator, write := "=", config.Value.JSON
		if flag == headerFlag {
			separator, write = ": ", joined
		}
		text, err := write(field)
		if strings.Contains(field.Key, "=") {
			err = errors.New("a name cannot hold =; write NAME: VALUE")
		}
		if err != nil {
			return nil, valueError(field.Line, flag, err)
		}
		values = append(values, fileValue{line: field.Line, text: field.Key + separator + text})
	}
	return values, nil
}

// classText turns a map into a value of --class.
func classText(class config.Value, dir string) (string, error) {
	items, err := named(class.Items, classKeys())
	if err != nil {
		return "", err
	}
	var fields []string
	for _, item := range items {
		text, err := joined(item)
		if err != nil {
			return "", valueError(item.Line, item.Key, err)
		}
		fields = append(fields, item.Key+"="+anchored(item.Key, text, dir))
	}
	return joinCSV(fields), nil
}

func joinCSV(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // a Builder cannot fail
	return strings.TrimSuffix(line.String(), "\n")
}

// classMap is the reverse of classText, for a value that --class has accepted.
func classMap(text string) config.Value {
	fields, _ := csv.NewReader(strings.NewReader(text)).Read()
	class := config.Value{Kind: config.Mapping}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		key = flagName(strings.TrimSpace(key))
		class.Items = slices.DeleteFunc(class.Items, func(overridden config.Value) bool { return overridden.Key == key })
		class.Items = append(class.Items, config.Value{Kind: config.Scalar, Key: key, Text: strings.TrimSpace(value)})
	}
	return class
}

// anchored makes a value absolute, starting from dir, if its key is one for a path.
func anchored(key, text, dir string) string {
	switch key {
	case "dataset", "corpus", "ca-cert", "out":
		return config.PathFrom(dir, text)
	case "tokenizer":
		return config.TokenizerFrom(dir, text)
	}
	return text
}

package store

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"

	"github.com/drover/drover/schema"
)

// FormatVersion is the latest format of log entries, and of the records and letters in them, that this release reads.
const FormatVersion = 2

// FormatOf returns the earliest format that holds all of a value. A stored field that came after format 1
// names its format in a tag, such as `format:"2"`, and counts only when it is set.
//
// A release that does not know a field would drop it when it next stored the state, so it must refuse the value.
func FormatOf[T any](value T) int { return formatOf(reflect.ValueOf(value)) }

func formatOf(value reflect.Value) int {
	format := 1
	switch value.Kind() {
	case reflect.Pointer:
		return formatOf(value.Elem())
	case reflect.Slice:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			break
		}
		for i := range value.Len() {
			format = max(format, formatOf(value.Index(i)))
		}
	case reflect.Map:
		for _, element := range value.Seq2() {
			format = max(format, formatOf(element))
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			if (field.IsExported() || field.Anonymous) && !content.IsZero() {
				format = max(format, FieldFormat(field), formatOf(content))
			}
		}
	}
	return format
}

// FieldFormat returns the format that a stored field came with.
func FieldFormat(field reflect.StructField) int {
	format, err := strconv.Atoi(field.Tag.Get("format"))
	if err != nil {
		return 1
	}
	return format
}

func errLaterFormat(what string, format int) error {
	return fmt.Errorf("%w: %w: %s has format %d and this release reads up to %d", ErrFormat, ErrLater, what, format, FormatVersion)
}

// EncodeLetter encodes a letter for Deliver. One of format 1 is a JSON object. Any later one is the array
// [format, letter], which the first release fails to read, so that its sender waits for a newer worker.
func EncodeLetter[Letter any](letter Letter) (json.RawMessage, error) {
	data, err := schema.Encode(letter)
	format := FormatOf(letter)
	if err != nil || format == 1 {
		return data, err
	}
	return fmt.Appendf(nil, "[%d,%s]", format, data), nil
}

// DecodeLetter reverses EncodeLetter. It refuses a letter of a later release.
func DecodeLetter[Letter any](data json.RawMessage, letter *Letter) error {
	if len(data) == 0 || data[0] != '[' {
		return json.Unmarshal(data, letter)
	}
	var format int
	var body json.RawMessage
	if err := json.Unmarshal(data, &[2]any{&format, &body}); err != nil {
		return err
	}
	if format > FormatVersion {
		return errLaterFormat("the letter", format)
	}
	return json.Unmarshal(body, letter)
}

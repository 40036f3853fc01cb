package session_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/bus/store"
	"github.com/drover/drover/worker/session"
)

var updateFields = flag.Bool("update-fields", false, "rewrite the list of the fields of the format that is not released yet")

// releasedFormat is the latest format that users have stored. Its list and the earlier ones never change.
const releasedFormat = 1

// storedFields has the JSON path and type of each stored field, by the format that it came with.
type storedFields map[int][]string

func (fields storedFields) add(path string, of reflect.Type, format int) {
	switch {
	case of == reflect.TypeFor[time.Time](), of == reflect.TypeFor[json.RawMessage]():
		fields[format] = append(fields[format], path+" "+of.Name())
	case of.Kind() == reflect.Pointer:
		fields.add(path, of.Elem(), format)
	case of.Kind() == reflect.Slice, of.Kind() == reflect.Map, of.Kind() == reflect.Array:
		fields.add(path+"[]", of.Elem(), format)
	case of.Kind() == reflect.Struct:
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			since := max(format, store.FieldFormat(field))
			if field.Anonymous && name == "" {
				fields.add(path, field.Type, since)
			} else if field.IsExported() && name != "-" {
				fields.add(path+"."+cmp.Or(name, field.Name), field.Type, since)
			}
		}
	default:
		fields[format] = append(fields[format], path+" "+of.Kind().String())
	}
}

func TestEveryStoredFieldBelongsToAFormat(t *testing.T) {
	fields := storedFields{}
	fields.add("entry", reflect.TypeFor[store.Mark](), 1)
	fields.add("record", reflect.TypeFor[session.Record](), 1)
	for format := range fields {
		if format > store.FormatVersion {
			t.Errorf("%q have format %d, which this release would refuse: raise store.FormatVersion", fields[format], format)
		}
	}
	for format := 1; format <= store.FormatVersion; format++ {
		file := fmt.Sprintf("testdata/fields-%d.txt", format)
		found := slices.Sorted(slices.Values(fields[format]))
		advice := "Run this test with -update-fields."
		if format <= releasedFormat {
			advice = fmt.Sprintf("That format is released. A new field needs the tag `format:\"%d\"`, "+
				"and an old one must stay readable.", releasedFormat+1)
		} else if *updateFields {
			if err := os.WriteFile(file, []byte(strings.Join(found, "\n")+"\n"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
		if added, removed := without(found, listed), without(listed, found); len(added)+len(removed) > 0 {
			t.Errorf("format %d has gained %q and lost %q. %s", format, added, removed, advice)
		}
	}
}

func without(all, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(unwanted, line) })
}

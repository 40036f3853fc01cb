package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// Request is a published command as a worker reads it.
type Request struct {
	Name CommandName
	// Header holds what could be read of a bad command too, so that its sender
	// finds the rejection.
	Header
	// Digest is the same for two commands that are equal as parsed JSON.
	Digest string
	// Exactly one of Command and Error is set.
	Command Command
	Error   *Error
}

// ParseCommand reads and validates any bytes published under any name.
func ParseCommand(name CommandName, body []byte) Request {
	request := Request{Name: CommandName(Clip(strings.ToValidUTF8(string(name), "?"), 128))}
	if err := request.parse(body); err != nil {
		request.Command = nil
		errors.As(err, &request.Error)
	}
	return request
}

func (r *Request) parse(body []byte) error {
	var fields map[string]any
	malformed := Decode(body, &fields)
	if id, _ := fields["id"].(string); commandIDPattern.MatchString(id) {
		r.ID = id
	}
	if actor, _ := fields["actor"].(string); len(actor) <= MaxNameSize {
		r.Actor = actor
	}

	commands := blankCommands()
	known := slices.IndexFunc(commands, func(c Command) bool { return c.Name() == r.Name })
	switch {
	case known < 0:
		return Errorf(CodeInvalid, "unknown command %q", r.Name)
	case len(body) > MaxCommandSize:
		return Errorf(CodeTooLarge, "the command is %d bytes; the limit is %d", len(body), MaxCommandSize)
	case malformed != nil:
		return malformed
	}

	for field := range fields {
		if field != strings.ToLower(field) { // decoding would take it for its lower-case twin
			return Errorf(CodeInvalid, "bad JSON: unknown field %q", Clip(field, 160))
		}
	}
	r.Command = commands[known]
	if err := Decode(body, r.Command); err != nil {
		return err
	}
	if err := applyNulls(r.Command, fields); err != nil {
		return err
	}
	canonical, _ := json.Marshal(fields) // what was just parsed can be encoded
	sum := sha256.Sum256(append([]byte(r.Name), canonical...))
	r.Digest = hex.EncodeToString(sum[:12])
	return errors.Join(r.Command.Head().validate(), r.Command.validate())
}

// applyNulls tells a field that is null from one that is absent, which decoding
// into a struct does not.
func applyNulls(command Command, fields map[string]any) error {
	require := func(field string) error {
		if _, present := fields[field]; !present {
			return Errorf(CodeInvalid, "%q is required; null returns to the default", field)
		}
		return nil
	}
	isNull := func(field string) bool {
		value, present := fields[field]
		return present && value == nil
	}
	switch c := command.(type) {
	case *ModelChange:
		return require("model")
	case *EffortChange:
		return require("effort")
	case *PlanModeChange:
		return require("enabled")
	case *Update:
		if isNull("title") {
			c.Title = new("")
		}
		if isNull("labels") {
			c.Labels = map[string]string{}
		}
		if isNull("hidden") {
			c.Hidden = new(false)
		}
		if isNull("budget") {
			c.Budget = &Budget{}
		}
		if isNull("ttl") {
			c.TTL = new(Seconds(0))
		}
	}
	return nil
}

// Decode reads one JSON object into the value that into points to. An empty
// body is {}, and no object may have a key twice. Its error is an *Error that names
// the field at fault.
func Decode(body []byte, into any) error {
	body = bytes.TrimSpace(body)
	if len(body) == 0 {
		body = []byte("{}")
	}
	if !utf8.Valid(body) {
		return Errorf(CodeInvalid, "the body is not valid UTF-8")
	}
	if body[0] != '{' {
		return Errorf(CodeInvalid, "the body must be a JSON object")
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := strings.NewReplacer("Header.", "", "Settings.", "", "TerminalName.", "", "Size.", "", "Access.", "").Replace(wrong.Field)
		return Errorf(CodeInvalid, "%q must be %s, got %s", field, jsonKind(wrong.Type), Clip(wrong.Value, 64))
	}
	if err != nil {
		return Errorf(CodeInvalid, "bad JSON: %s", Clip(strings.TrimPrefix(err.Error(), "json: "), 256))
	}
	if decoder.InputOffset() != int64(len(body)) {
		return Errorf(CodeInvalid, "bad JSON: text follows the object")
	}
	return checkKeys(body, reflect.TypeOf(into))
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "a string in base64"
		}
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}

// Encode is json.Marshal without HTML escaping, which can make text six times
// as large.
func Encode(value any) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n")), err
}

// Settings returns the settings that the command would create a session with.
func (r Request) Settings() Settings {
	switch command := r.Command.(type) {
	case *Create:
		return command.Settings
	case *Message:
		return command.Settings
	default:
		return Settings{}
	}
}

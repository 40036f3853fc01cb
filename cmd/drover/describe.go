package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/schema"
)

// briefSize bounds what is shown of a tool's arguments or output.
const briefSize = 160

func brief(text string) string { return oneLine(schema.Clip(strings.TrimSpace(text), briefSize)) }

// present leaves out what is empty.
func present(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func joinPresent(separator string, parts ...string) string {
	return strings.Join(present(parts...), separator)
}

// labelled is "name value", or nothing for no value.
func labelled(name, value string) string {
	if value == "" {
		return ""
	}
	return name + " " + oneLine(value)
}

func describeError(err *schema.Error) string {
	if err == nil {
		return ""
	}
	return oneLine(err.Error())
}

// summarize says for people what an event holds besides its type.
func summarize(event schema.Event) string {
	switch {
	case event.Type == schema.EventCommandResult:
		return oneLine(string(event.Command) + " " + describeOutcome(event))
	case event.Item != nil:
		return describeItem(*event.Item)
	case event.Type == schema.EventMessageAccepted:
		return joinPresent(": ", describeActor(event.Actor), indented(event.Content.Text()))
	case event.Type.Class() == schema.ClassResource && event.Resource != nil:
		return joinPresent(" ", oneLine(event.Resource.ID), describeExit(event.Resource.Exit))
	case event.Child != nil:
		return describeChildEvent(event)
	case event.Type == schema.EventStatus:
		return joinPresent(": ", describeStatus(event.Status, event.Reason), describeError(event.Error))
	case event.Request != "":
		return oneLine(joinPresent(" ", event.Request, string(event.Decision), describeRequest(event.ApprovalRequest)))
	case event.Restored != nil:
		return fmt.Sprintf("from the backup of %s; all after event %d is gone", event.Restored.BackupAt.Local().Format(time.DateTime), event.Restored.LastSeq)
	case event.Settings != nil:
		return describeSettings(*event.Settings, *cmp.Or(event.PlanMode, new(false)))
	}
	parts := []string{
		labelled("turn", event.Turn), labelled("steered into", event.SteeredInto), labelled("worker", event.Worker),
		string(event.Reason), describeError(event.Error), describeUsage(event.Usage),
	}
	if event.ExitCode != nil {
		parts = append(parts, fmt.Sprint("exit status ", *event.ExitCode))
	}
	return joinPresent("; ", append(parts, describeLosses(event.Lost))...)
}

func describeLosses(losses []schema.Loss) string {
	var parts []string
	for _, loss := range losses {
		parts = append(parts, labelled("lost "+string(loss.Kind)+":", loss.Message))
	}
	return joinPresent("; ", parts...)
}

func describeActor(actor string) string {
	if actor == schema.ActorTerminal {
		return "typed on the agent's screen"
	}
	return labelled("from", actor)
}

func describeExit(exit *schema.Exit) string {
	switch {
	case exit == nil:
		return ""
	case exit.Reason == schema.ExitOwn && exit.Code != nil:
		return fmt.Sprint("exited with status ", *exit.Code)
	case exit.Reason == schema.ExitLost:
		return "was lost with its worker"
	case exit.Reason == schema.ExitTransferred:
		return "was transferred to another session"
	default:
		return "was closed"
	}
}

func describeStatus(status schema.Status, reason schema.Reason) string {
	if reason == "" {
		return string(status)
	}
	return fmt.Sprintf("%s (%s)", status, reason)
}

func describeSettings(settings schema.Settings, planMode bool) string {
	mode := ""
	if planMode {
		mode = "plan mode"
	}
	return joinPresent(", ", labelled("agent", settings.Agent), labelled("model", settings.Model), labelled("effort", settings.Effort),
		mode, labelled("title", settings.Title), labelled("labels", describeLabels(settings.Labels)), labelled("fork of", settings.ForkOf))
}

func describeItem(item schema.Item) string {
	switch {
	case item.Type == schema.ItemCall:
		return "→ " + oneLine(item.Name) + " " + brief(gist(item.Arguments))
	case item.Type == schema.ItemCallOutput && item.IsError:
		return "✗ " + brief(item.Output)
	case item.Type == schema.ItemCallOutput:
		return "← " + brief(item.Output)
	case item.Type == schema.ItemError:
		return "✗ " + describeError(item.Error)
	case item.Type == schema.ItemMessage:
		return indented(item.Text)
	default:
		return string(item.Type) + ": " + brief(item.Text)
	}
}

// gist is the argument that says most about a tool call, by the names that tools commonly use.
func gist(arguments string) string {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(arguments), &fields) // other arguments are shown as they are
	for _, name := range []string{"command", "file_path", "pattern", "path", "url", "query", "description"} {
		var value string
		if json.Unmarshal(fields[name], &value) == nil && value != "" {
			return value
		}
	}
	return arguments
}

func describeUsage(usages []schema.Usage) string {
	var parts []string
	for _, usage := range usages {
		part := fmt.Sprintf("%s: %d tokens in (%d cached), %d out", oneLine(usage.Model),
			usage.InputTokens+usage.CachedInputTokens+usage.CacheWriteTokens, usage.CachedInputTokens, usage.OutputTokens)
		if usage.CostUSD != nil {
			part += fmt.Sprintf(", $%.4f", *usage.CostUSD)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func describeLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

func describeAge(since time.Time) string {
	switch age := max(time.Since(since), 0); {
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds ago", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm ago", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh ago", age/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", age/(24*time.Hour))
	}
}

func formatSize(bytes int64) string {
	size, units := float64(bytes), []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; size >= 1024 && len(units) > 1; units = units[1:] {
		size /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + units[0]
}

func describeOutcome(result schema.Event) string {
	switch {
	case result.Original != nil:
		return fmt.Sprintf("%s: %s was %s at seq %d", result.Outcome, result.ID, result.Original.Outcome, result.Original.Seq)
	case result.Outcome == schema.OutcomeAccepted:
		return fmt.Sprintf("%s as turn %s", result.Outcome, result.ID)
	case result.Error != nil:
		return fmt.Sprintf("%s: %s", result.Outcome, result.Error)
	default:
		return string(result.Outcome)
	}
}

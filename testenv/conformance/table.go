package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/schema"
	"github.com/drover/drover/testenv/programs"
	"github.com/drover/drover/worker/harness"
)

// columns are the abilities that the suite holds a driver to.
var columns = []schema.Ability{
	schema.AbilitySteer, schema.AbilityCompact, schema.AbilityModel, schema.AbilityEffort, schema.AbilityPlanMode,
	schema.AbilityQuestions, schema.AbilityAttachments, schema.AbilityImages, schema.AbilityMCP,
	schema.AbilityInstructions, schema.AbilityContinue,
}

// Table is Markdown that says what each agent with a model can do, and which
// version of it the suite runs. Those that it cannot run come last.
func Table(drivers map[string]harness.Driver) string {
	header := "| Harness | Tested with | Model APIs |"
	for _, ability := range columns {
		header += fmt.Sprintf(" %s |", strings.ReplaceAll(string(ability), "_", " "))
	}
	var tested, unverified string
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		spec := drivers[name].Spec()
		if len(spec.APIs) == 0 && !spec.OwnLogin {
			continue
		}
		version := programs.Version(spec.Program)
		if spec.Builtin {
			version = "built in"
		}
		var apis []string
		if spec.OwnLogin {
			apis = append(apis, "its own login")
		}
		for _, api := range spec.APIs {
			apis = append(apis, api.Name)
		}
		row := fmt.Sprintf("| `%s` | %s | %s |", name, cmp.Or(version, "unverified"), strings.Join(apis, ", "))
		for _, ability := range columns {
			if slices.Contains(spec.Abilities, ability) {
				row += " ✓"
			}
			row += " |"
		}
		if version == "" {
			unverified += row + "\n"
		} else {
			tested += row + "\n"
		}
	}
	return header + "\n" + strings.Repeat("|---", 3+len(columns)) + "|\n" + tested + unverified
}

package session

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/drover/drover/schema"
)

// lostLetters is more than a session can have sent within the damaged part of its log.
const lostLetters = 1 << 20

// Salvage returns a state for a session whose log is damaged and that is about to be deleted. It has no agent, so
// nothing can run in it. It keeps from the records only what the deletion needs to reach the parent and the children.
func Salvage(records []json.RawMessage, now time.Time) State {
	readable := slices.DeleteFunc(records, func(data json.RawMessage) bool { return json.Unmarshal(data, &Record{}) != nil })
	known, _ := Fold(readable) // if even these do not fit together, the family is not known
	state := State{
		Profile: Profile{CreatedAt: now.UTC(), Ancestors: known.Profile.Ancestors},
		Post:    Post{Sent: known.Post.Sent + lostLetters, Heard: known.Post.Heard},
	}
	for _, child := range known.Family.Children {
		state.Family.Children = append(state.Family.Children, Child{Child: schema.Child{ID: child.ID}, Heard: child.Heard})
	}
	return state
}

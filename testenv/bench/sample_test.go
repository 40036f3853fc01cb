package bench

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

type samples []float64

// percentile is by nearest rank.
func (s samples) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.percentile(50) }

func scaled(count int, share float64) int { return max(1, int(float64(count)*share)) }

// side takes one sample.
type side func() float64

func timed(work func() time.Duration) side { return func() float64 { return work().Seconds() } }

// alternate samples two sides in turn, and each goes first as often as the other.
// The fleets come to rest before every sample. A tenth more is taken first, and dropped.
func alternate(count int, ours, theirs side, fleets ...*fleet) (_, _ samples) {
	count = scaled(count, *samplesFlag)
	sides := [2]side{ours, theirs}
	take := func(rounds int) (taken [2]samples) {
		for round := range rounds {
			for _, i := range []int{round % 2, 1 - round%2} {
				for _, f := range fleets {
					f.settle()
				}
				taken[i] = append(taken[i], sides[i]())
			}
		}
		return taken
	}
	take(scaled(count, 0.1))
	for _, f := range fleets {
		defer f.profile()()
	}
	taken := take(count)
	return taken[0], taken[1]
}

// inParallel does work for 0 to count-1, so many at once. A lane ends at its first error.
func inParallel(count, lanes int, work func(i int) error) error {
	var group sync.WaitGroup
	errs := make([]error, lanes)
	for lane := range lanes {
		group.Go(func() {
			for i := lane; i < count && errs[lane] == nil; i += lanes {
				errs[lane] = work(i)
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}

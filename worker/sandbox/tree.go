package sandbox

import (
	"os"
	"syscall"
)

// tableEntry is a row of the system's process table.
type tableEntry struct {
	ProcessInfo
	zombie bool
}

// descendants lists the live processes below this one, parents first.
func descendants() ([]ProcessInfo, error) {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		table, complete, err := processTable()
		if err != nil {
			return nil, err
		}
		children := map[int][]tableEntry{}
		for _, entry := range table {
			children[entry.Parent] = append(children[entry.Parent], entry)
		}
		var live []ProcessInfo
		for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
			entry := queue[0]
			queue = append(queue, children[entry.PID]...)
			delete(children, entry.PID)
			if entry.zombie {
				complete = false
			} else {
				live = append(live, entry.ProcessInfo)
			}
		}
		// A process that ended during the walk may have left a child that it missed.
		if complete || attempt == attempts {
			return live, nil
		}
	}
}

func signalEach(targets []ProcessInfo, signal syscall.Signal) error {
	processes, err := descendants()
	started := make(map[int]uint64, len(processes))
	for _, process := range processes {
		started[process.PID] = process.Started
	}
	for _, target := range targets {
		if at, ok := started[target.PID]; ok && at == target.Started {
			_ = syscall.Kill(target.PID, signal)
		}
	}
	return err
}

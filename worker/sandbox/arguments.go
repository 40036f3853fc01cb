package sandbox

// maxArgumentBytes bounds what is read of one process's arguments.
const maxArgumentBytes = 4 << 10

// Arguments returns the start of the command line of one of Processes. It is empty if the process has ended.
func (s *Sandbox) Arguments(process ProcessInfo) ([]string, error) {
	answer, err := s.call(request{Op: opArguments, Processes: []ProcessInfo{process}})
	return answer.Args, err
}

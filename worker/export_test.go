package worker

// KnownWorkers counts the workers in this one's view of the fleet, itself included.
func (w *Worker) KnownWorkers() int {
	t := w.serving.Load()
	if t == nil {
		return 0
	}
	t.fleet.mu.Lock()
	defer t.fleet.mu.Unlock()
	return len(t.fleet.workers)
}

// HasSandbox reports whether a checkpoint of the session would look for its processes in a sandbox.
func (w *Worker) HasSandbox(session string) bool {
	return w.serving.Load().host.Sites.Find(session) != nil
}

package worker

import "errors"

// Unready says why the worker takes no new sessions, or returns nil.
func (w *Worker) Unready() error {
	switch t := w.serving.Load(); {
	case w.isDraining():
		return errors.New("draining")
	case t == nil || !t.Alive() || !t.conn.NATS.IsConnected():
		return errors.New("waiting for the broker")
	default:
		return nil
	}
}

package harness

import "encoding/json"

// Replay sets a Loop up with no process and no goroutine. The caller stands in for
// the loop: it passes each line of the CLI's output to read, which returns the lines
// that were written to the CLI since its last call.
func (l *Loop[Frame]) Replay(launch Launch, handle func(*Frame)) (read func(line []byte) ([][]byte, error)) {
	l.launch, l.Items, l.ready = launch, Items{emit: l.Emit, delta: launch.Delta}, true
	l.peer, l.strays = &Peer{writes: make(chan write, maxUnwritten)}, Strays{box: launch.Sandbox}
	l.onReply = map[string]func(*Frame){}
	return func(line []byte) (written [][]byte, err error) {
		for l.read(Line{Data: line}, handle); len(l.peer.writes) > 0 && err == nil; {
			var data []byte
			data, err = json.Marshal((<-l.peer.writes).message)
			written = append(written, data)
		}
		return written, err
	}
}

import {call, sessionPath, sleep} from './api.js';

// The gateway's heartbeats come more often than this, so a longer silence is a dead connection.
const silence = 25_000;

const shown = (signal) => new Promise((resolve) => document.addEventListener('visibilitychange', resolve, {once: true, signal}));

async function* messages(response, heard) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk; !(chunk = await reader.read()).done;) {
    heard();
    const lines = chunk.value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith('data:')) yield JSON.parse(line.slice(5));
  }
}

// follow gives each event after a seq once and in order, and deltas as they come. It holds no connection while the tab is hidden.
// It throws if a restore from a backup has discarded the last event that it gave.
export async function follow(session, after, signal, {onOpen, onBreak, onEvent, onDelta}) {
  for (let pause = 250; !signal.aborted;) {
    if (document.hidden) await shown(signal);
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    document.addEventListener('visibilitychange', hangUp, {signal: connection.signal});
    let watchdog;
    const heard = () => {
      clearTimeout(watchdog);
      watchdog = setTimeout(hangUp, silence);
    };
    try {
      heard();
      const response = await call(`${sessionPath(session, 'events')}?after=${after}`, {signal: AbortSignal.any([signal, connection.signal])});
      pause = 250;
      onOpen();
      for await (const message of messages(response, heard)) {
        if (message.type === 'response.output_text.delta') {
          onDelta(message);
        } else if (message.seq > after) {
          after = message.seq;
          onEvent(message);
        }
      }
    } catch (error) {
      if (error.code === 'restored') throw error;
      console.debug('the stream broke', error);
    } finally {
      clearTimeout(watchdog);
      hangUp();
    }
    if (signal.aborted || document.hidden) continue;
    onBreak();
    await sleep(pause);
    pause = Math.min(2 * pause, 3000);
  }
}

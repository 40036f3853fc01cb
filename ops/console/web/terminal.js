import {canWrite, login, sessionPath} from './api.js';
import {fill, h} from './dom.js';
import {keyBytes, pasteBytes} from './keys.js';
import {room, Screen} from './screen.js';

const largestMessage = 8192;

// Terminal views one terminal in a frame, and types into it. It resizes it only once told to fit.
export class Terminal {
  #screen = new Screen();
  #modes = {};
  #fitting = false;
  #closed = false;
  #away = false;
  #socket;
  #frame;
  #notice;
  #sizes = new ResizeObserver(() => this.#resize());
  #input = h('textarea', {
    'aria-label': 'Terminal input. Press Control and ] to leave.', 'autocapitalize': 'off', 'autocomplete': 'off', 'autocorrect': 'off', 'spellcheck': 'false',
    'onkeydown': (event) => this.#keydown(event),
    'oninput': (event) => event.isComposing || this.#flush(),
    'oncompositionend': () => this.#flush(),
    'onpaste': (event) => {
      event.preventDefault();
      this.#type(pasteBytes(event.clipboardData.getData('text/plain'), this.#modes.bracketed_paste));
    },
  });

  constructor(session, id, frame, notice) {
    this.id = id;
    this.#frame = frame;
    this.#notice = notice;
    if (canWrite()) this.#screen.node.append(this.#input);
    fill(frame, this.#screen.node);
    this.#sizes.observe(frame);
    this.#connect(session);
  }

  focus() { this.#input.focus({preventScroll: true}); }

  fit() {
    this.#fitting = true;
    this.#resize();
  }

  press(key) { this.#type(keyBytes(key, this.#modes.application_keys)); }

  close() {
    this.#closed = true;
    this.#sizes.disconnect();
    this.#socket.close();
    fill(this.#notice);
  }

  #connect(session) {
    if (this.#closed) return;
    const query = new URLSearchParams({view: 'cells', ticket: login.ticket});
    const socket = this.#socket = new WebSocket(`${location.origin.replace('http', 'ws')}${sessionPath(session, 'terminals', this.id)}?${query}`);
    socket.onopen = () => this.#resize();
    socket.onmessage = ({data}) => this.#receive(JSON.parse(data));
    socket.onclose = () => {
      if (this.#closed) return;
      fill(this.#notice, 'Reconnecting. Keys are dropped meanwhile.');
      setTimeout(() => this.#connect(session), 1000);
    };
  }

  #receive(message) {
    if (message.type !== 'error') this.#away = message.type === 'away';
    if (message.type === 'screen') {
      this.#modes = message.cells;
      this.#screen.draw(message);
      fill(this.#notice);
      if (document.activeElement === this.#input) this.#screen.cursor.scrollIntoView({block: 'nearest', inline: 'nearest'});
    } else if (message.type === 'away') {
      fill(this.#notice, 'The worker does not answer. Keys are dropped meanwhile.');
    } else if (message.type === 'error') {
      fill(this.#notice, message.error.message);
    }
  }

  #keydown(event) {
    if (event.isComposing) return;
    if (event.ctrlKey && (event.key === ']' || event.code === 'BracketRight') && !event.altKey) {
      event.preventDefault();
      this.#frame.focus();
      return;
    }
    const bytes = keyBytes(event, this.#modes.application_keys);
    if (bytes === undefined) return;
    event.preventDefault();
    this.#type(bytes);
  }

  #flush() {
    this.#type(this.#input.value.replaceAll('\n', '\r'));
    this.#input.value = '';
  }

  #type(text) {
    if (this.#away) return;
    const bytes = new TextEncoder().encode(text);
    for (let at = 0; at < bytes.length; at += largestMessage) this.#send(bytes.subarray(at, at + largestMessage));
  }

  #resize() { if (this.#fitting && this.#frame.offsetWidth) this.#send(JSON.stringify(room(this.#frame))); }

  #send(message) { if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(message); }
}

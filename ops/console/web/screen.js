import {h, redraw} from './dom.js';

const styles = ['bold', 'faint', 'italic', 'underline', 'strike'];

const colour = (name) => name && (name.startsWith('#') ? name : `var(--ansi-${Number(name)})`);

function run(cells) {
  const node = h('span', cells.text);
  node.classList.add(...styles.filter((style) => cells[style]));
  const [fg, bg] = [colour(cells.fg), colour(cells.bg)];
  Object.assign(node.style, {
    width: `${cells.width}ch`,
    color: (cells.reverse ? bg || 'var(--screen)' : fg) ?? '',
    backgroundColor: (cells.reverse ? fg || 'var(--screen-text)' : bg) ?? '',
  });
  return node;
}

// Screen draws the cells that the gateway sends. It interprets no escape code.
export class Screen {
  #lines = h('');
  cursor = h('.cursor', {hidden: true});
  node = h('.screen', this.#lines, this.cursor);

  draw({rows, cols, cells}) {
    this.node.style.width = `${cols}ch`;
    while (this.#lines.children.length > rows) this.#lines.lastChild.remove();
    for (let row = 0; row < rows; row++) {
      redraw(this.#lines.children[row] ?? this.#lines.appendChild(h('.cells')), cells.lines?.[row] ?? [], (runs) => runs.map(run));
    }
    this.cursor.hidden = !cells.cursor;
    this.node.style.setProperty('--row', cells.cursor?.row ?? 0);
    this.node.style.setProperty('--col', cells.cursor?.col ?? 0);
  }
}

// room is the {rows, cols} that fit a frame, within the protocol's limits.
export function room(frame) {
  const probe = frame.appendChild(h('.screen.probe'));
  const {width, height} = probe.getBoundingClientRect();
  probe.remove();
  const margins = 2 * parseFloat(getComputedStyle(frame).paddingLeft);
  const within = (n, most) => Math.max(2, Math.min(most, Math.floor(n)));
  return {rows: within((frame.offsetHeight - margins) / (height / 100), 200), cols: within((frame.offsetWidth - margins) / (width / 100), 500)};
}

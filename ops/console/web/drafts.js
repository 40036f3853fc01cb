const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', {ignoreBOM: true});

export const isEnding = ({type}) => /^response\.(completed|failed|cancelled)$/.test(type);

// A Draft is the known parts of one message: runs {from, to, text} of UTF-8 bytes, in order and apart.
class Draft {
  runs = [];

  constructor(turn) { this.turn = turn; }

  add(from, text) {
    const pieces = [...this.runs, {from, to: from + encoder.encode(text).length, text}].sort((a, b) => a.from - b.from);
    this.runs = [];
    for (const piece of pieces) {
      const last = this.runs.at(-1);
      if (!last || piece.from > last.to) {
        this.runs.push(piece);
      } else if (piece.to > last.to) {
        last.text += piece.from === last.to ? piece.text : decoder.decode(encoder.encode(piece.text).subarray(last.to - piece.from));
        last.to = piece.to;
      }
    }
  }

  get gaps() { return this.runs.filter((run) => run.from > 0).length; }

  get text() { return this.runs.map((run) => (run.from > 0 ? ' […] ' : '') + run.text).join(''); }
}

// Drafts are the messages being written. Deltas can be missing, and can come before or after the events around them.
export class Drafts {
  byItem = new Map();
  // version changes whenever text is withdrawn, which outdates a partial that was asked for earlier.
  version = 0;
  #epoch = 0;
  #doneItems = new Set();
  #endedTurns = new Set();

  // delta returns true if it has opened a gap.
  delta({epoch, turn, item_id: item, offset, delta}) {
    this.#enter(epoch);
    const draft = epoch === this.#epoch && this.#draft(item, turn);
    if (!draft) return false;
    if (offset === 0 && draft.runs.length) {
      draft.runs = [];
      this.version++;
    }
    const gaps = draft.gaps;
    draft.add(offset, delta);
    return draft.gaps > gaps;
  }

  partial(turn, {item_id: item, text}) { this.#draft(item, turn)?.add(0, text); }

  event(event) {
    this.#enter(event.epoch);
    if (event.item) {
      this.#doneItems.add(event.item.id);
      this.byItem.delete(event.item.id);
    } else if (isEnding(event)) {
      this.#endedTurns.add(event.turn);
      for (const [item, draft] of this.byItem) if (draft.turn === event.turn) this.byItem.delete(item);
    } else if (event.type === 'session.deleted') {
      this.#endedTurns.clear();
      this.drop();
    }
  }

  drop() {
    this.byItem.clear();
    this.version++;
  }

  #enter(epoch) {
    if (epoch <= this.#epoch) return;
    this.#epoch = epoch;
    this.drop();
  }

  #draft(item, turn) {
    if (this.#doneItems.has(item) || this.#endedTurns.has(turn)) return null;
    if (!this.byItem.has(item)) this.byItem.set(item, new Draft(turn));
    return this.byItem.get(item);
  }
}

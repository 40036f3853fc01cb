import {get, login} from './api.js';

const pollEvery = 1500;
const pollPatience = 20_000;
export const listLimit = 1000;

// Fleet polls the lists of sessions and workers. A stream for either would take one of the browser's six connections.
class Fleet extends EventTarget {
  // Both are null until they are known. A ticket with a prefix never knows the workers.
  sessions = null;
  workers = null;
  // truncated says that there are more sessions than one list holds.
  truncated = false;
  // failure is why the last poll failed, and streamBroken says that the open session is not being followed.
  failure = null;
  streamBroken = false;
  // filter is what the sidebar shows. It is asked of the server only when the list is truncated.
  filter = {text: '', statuses: [], hidden: false};

  #wake = () => {};
  #offersKnown = Promise.withResolvers();
  offersKnown = this.#offersKnown.promise;

  async watch() {
    document.addEventListener('visibilitychange', () => this.refresh());
    for (;;) {
      const woken = new Promise((resolve) => { this.#wake = resolve; });
      if (!document.hidden) await this.#poll();
      await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, pollEvery))]);
    }
  }

  refresh() { this.#wake(); }

  async #poll() {
    const signal = AbortSignal.timeout(pollPatience);
    try {
      if (!login.prefix) this.workers = (await get('/v1/workers', {}, signal)).workers ?? [];
      this.#offersKnown.resolve();
      this.sessions = await this.#list(signal);
      this.failure = null;
    } catch (error) {
      this.failure = error;
    }
    this.changed();
  }

  async #list(signal) {
    const {text, statuses, hidden} = this.filter;
    const page = (fields) => get('/v1/sessions', {limit: listLimit, hidden, ...fields}, signal);
    const {sessions, cursor} = await page();
    this.truncated = Boolean(cursor);
    if (!cursor) return sessions ?? [];
    const byText = text.includes('=') ? {label: text} : /^[\w-]+$/.test(text) && text.startsWith(login.prefix ?? '') && {prefix: text};
    for (const status of statuses.length ? statuses : byText ? [''] : []) sessions.push(...(await page({...byText, status})).sessions ?? []);
    return [...new Map(sessions.map((session) => [session.session, session])).values()];
  }

  changed() { this.dispatchEvent(new Event('change')); }

  // show calls draw now and after each change.
  show(draw, signal) {
    this.addEventListener('change', draw, {signal});
    draw();
  }

  // offers has each agent that a live worker provides, once.
  get offers() {
    const all = (this.workers ?? []).flatMap((worker) => worker.agents ?? []);
    return [...new Map(all.map((offer) => [offer.name, offer])).values()].sort((a, b) => a.name.localeCompare(b.name));
  }
}

export const fleet = new Fleet();

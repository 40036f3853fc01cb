import {login} from './api.js';
import {h, redraw} from './dom.js';
import {fleet} from './fleet.js';
import {count, joined, moment, statusText} from './format.js';
import {back, badge, dot, empty, facts, sessionLink} from './widgets.js';

const sessionsShown = 8;

function load({slots, busy, running}) {
  const working = Math.min(busy, slots);
  const resting = Math.max(0, running - working);
  const part = (selector, n) => {
    const node = h(selector);
    node.style.width = `${100 * n / slots}%`;
    return node;
  };
  return [
    h('p.load', h('strong', `${working} of ${count(slots, 'slot')} at work`), h('span.muted', joined(resting > 0 && `${resting} idle`, busy > slots && `${busy - slots} queued`))),
    h('.meter', part('.working', working), part('.resting', resting)),
  ];
}

function card({worker, sessions}) {
  return h('section.card.worker',
    h('header', h('h2', worker.name), worker.draining ? badge('waiting', 'draining') : badge('live', 'ready')),
    load(worker),
    facts([
      ['Host', joined(worker.host, worker.pid && `pid ${worker.pid}`)], ['Started', moment(worker.started_at)],
      ['Agents', h('.tags', worker.agents?.map((offer) => h('span.tag', offer.name)))], ['Sessions', String(worker.sessions)],
    ]),
    sessions.length > 0 && h('.links', sessions.map((session) =>
      sessionLink(session.session, dot(session.status), h('span.name', session.title || session.session), h('span.muted', statusText(session))))));
}

function cards(workers) {
  if (login.prefix) return empty('lock', 'Workers are not shown', h('p', `This ticket reaches only the sessions that begin with ${login.prefix}.`));
  if (workers?.length === 0) return empty('workers', 'No worker is running', h('p', 'Start one with ', h('code', 'drover worker'), '. Commands are kept until then.'));
  return workers?.map(card);
}

export function workersPage(signal) {
  const body = h('.workers');
  const sessionsOn = (worker) => (fleet.sessions ?? []).filter((session) => session.worker === worker.name)
    .sort((a, b) => Date.parse(b.updated_at) - Date.parse(a.updated_at)).slice(0, sessionsShown);
  fleet.show(() => redraw(body, fleet.workers?.toSorted((a, b) => a.name.localeCompare(b.name)).map((worker) => ({worker, sessions: sessionsOn(worker)})), cards), signal);
  document.title = 'Workers · Drover';
  return h('.page', h('header', back(), h('h1', 'Workers')), body);
}

import {canWrite, login, signOut} from './api.js';
import {h, icon, keyed, redraw} from './dom.js';
import {fleet, listLimit} from './fleet.js';
import {age, joined, number, statusText} from './format.js';
import {newSession} from './new-session.js';
import {currentSession} from './router.js';
import {arrows} from './shortcuts.js';
import {brand, dot, sessionLink} from './widgets.js';

const groups = {All: [], Active: ['queued', 'starting', 'running', 'waiting'], Waiting: ['waiting'], Failed: ['failed']};
const rowsAtOnce = 200;

const inGroup = (session, statuses) => !statuses.length || statuses.includes(session.status);

function matches(session, {text, statuses}) {
  const labels = Object.entries(session.labels ?? {}).map((pair) => pair.join('='));
  return inGroup(session, statuses) && [session.session, session.title, session.agent, ...labels].join('\n').toLowerCase().includes(text.toLowerCase());
}

// tree orders the sessions that match, and their ancestors: the newest root first, and children beneath their parent.
function tree(sessions, filter) {
  const byID = new Map(sessions.map((session) => [session.session, session]));
  const shown = new Set();
  for (let session of sessions.filter((one) => matches(one, filter))) {
    for (; session && !shown.has(session); session = byID.get(session.parent)) shown.add(session);
  }
  const oldestFirst = [...shown].sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  const children = Map.groupBy(oldestFirst, (session) => byID.has(session.parent) ? session.parent : '');
  const branch = (depth) => (session) => [{...session, depth}, ...(children.get(session.session) ?? []).flatMap(branch(depth + 1))];
  return (children.get('') ?? []).reverse().flatMap(branch(0));
}

function drawRow(link, session) {
  link.className = 'row';
  link.style.setProperty('--depth', session.depth);
  link.dataset.depth = session.depth;
  link.dataset.status = session.status;
  link.ariaCurrent = session.session === currentSession() ? 'page' : null;
  redraw(link, [session, age(session.updated_at)], () => [
    dot(session.status), h('span.name', session.title || session.session), h('time', age(session.updated_at)),
    h('span.about', `${session.agent} · `, h('span.state', statusText(session)), session.hidden && ' · hidden'),
  ]);
}

export function connection() {
  if (fleet.failure?.code === 'unreachable') return ['failed', 'Offline, retrying'];
  if (fleet.workers?.length === 0) return ['waiting', 'No workers'];
  if (fleet.failure || fleet.streamBroken) return ['waiting', 'Reconnecting'];
  return fleet.sessions ? ['live', 'Live'] : ['idle', 'Connecting'];
}

export function sidebar() {
  let limit = rowsAtOnce;
  const filterBy = (change) => {
    Object.assign(fleet.filter, change);
    if (fleet.truncated || 'hidden' in change) fleet.refresh();
    draw();
  };
  const search = h('input', {
    'type': 'search', 'placeholder': 'Title, id, agent or label', 'aria-label': 'Filter the sessions', 'data-key': '/',
    'oninput': () => filterBy({text: search.value.trim()}),
  });
  const chips = Object.entries(groups).map(([name, statuses]) => ({name, statuses, node: h('button', {onclick: () => filterBy({statuses})})}));
  const [rows, note, workerCount] = [h('.rows'), h('p.hint'), h('span.count')];
  const more = h('button.small', {onclick: () => { limit += rowsAtOnce; draw(); }}, 'Show more');
  const workers = !login.prefix && h('a.nav', {'href': '/workers', 'data-key': 'w'}, icon('workers'), 'Workers', workerCount);
  const indicator = h('span.connection', {role: 'status'});
  fleet.filter.statuses = groups.All;

  function draw() {
    const sessions = fleet.sessions ?? [];
    for (const {name, statuses, node} of chips) {
      node.ariaPressed = String(statuses === fleet.filter.statuses);
      redraw(node, sessions.filter((session) => inGroup(session, statuses)).length, (n) => [name, n > 0 && h('span.count', number(n))]);
    }
    const found = tree(sessions, fleet.filter);
    keyed(rows, found.slice(0, limit), (session) => session.session, (session) => sessionLink(session.session)).forEach((link, i) => drawRow(link, found[i]));
    more.hidden = found.length <= limit;
    note.textContent = !fleet.sessions ? fleet.failure?.message ?? 'Loading…'
      : fleet.truncated ? `There are over ${number(listLimit)} sessions. Find the others by status, by key=value or by the start of their id.`
      : found.length ? '' : sessions.length ? 'No session matches.' : 'No sessions yet.';
    redraw(workerCount, fleet.workers?.length, (n) => n > 0 && number(n));
    if (workers) workers.ariaCurrent = location.pathname === '/workers' ? 'page' : null;
    redraw(indicator, connection(), ([status, text]) => [dot(status), text]);
  }
  fleet.show(draw);
  addEventListener('popstate', draw);

  return h('nav.sidebar', {'aria-label': 'Sessions', 'onkeydown': (event) => arrows(event, [search, ...rows.children], 'ArrowUp', 'ArrowDown')},
    h('header', brand(), canWrite() && h('button.primary.small', {'onclick': newSession, 'data-key': 'n'}, icon('plus'), 'New session')),
    h('.search', icon('search'), search),
    h('.segments', {'role': 'group', 'aria-label': 'Status'}, chips.map(({node}) => node)),
    h('.list', rows, more, note),
    h('label.check', h('input', {type: 'checkbox', onchange: (event) => filterBy({hidden: event.target.checked})}), 'Include hidden sessions'),
    h('footer', workers, h('.account', indicator,
      h('span.scope', joined(!canWrite() && 'read only', login.prefix && `${login.prefix}*`)),
      h('button.quiet.small', {onclick: () => { sessionStorage.clear(); signOut(); }}, icon('leave'), 'Sign out'))));
}

import {canWrite} from './api.js';
import {conversationPanel} from './conversation.js';
import {detailsPanel} from './details.js';
import {diffPanel} from './diff.js';
import {h, icon, redraw} from './dom.js';
import {filesPanel} from './files.js';
import {fleet} from './fleet.js';
import {joined, statusText} from './format.js';
import {Session} from './session.js';
import {arrows} from './shortcuts.js';
import {connection} from './sidebar.js';
import {terminalsPanel} from './terminals.js';
import {attempt, back, badge, empty, problemLine, sessionLink} from './widgets.js';

// Each panel is {node, show, hide}. One is shown only while it is the chosen tab.
const tabs = [
  {name: 'conversation', label: 'Conversation', make: conversationPanel},
  {name: 'files', label: 'Files', make: filesPanel, when: (session) => !session.offer?.no_workspace},
  {name: 'diff', label: 'Diff', make: diffPanel, when: (session) => session.info.settings.workspace?.git},
  {name: 'terminal', label: 'Terminal', make: terminalsPanel},
  {name: 'details', label: 'Details', make: detailsPanel},
];

function tabbed(session) {
  const query = new URLSearchParams(location.search);
  const entries = tabs.map((tab, i) => {
    const entry = {...tab, ...tab.make(session)};
    entry.button = h('button', {'role': 'tab', 'data-key': i + 1, 'aria-controls': `panel-${tab.name}`, 'onclick': () => choose(entry, true)}, tab.label);
    Object.assign(entry.node, {id: `panel-${tab.name}`, role: 'tabpanel', ariaLabel: tab.label});
    return entry;
  });
  let chosen;
  function choose(entry, byUser) {
    if (entry === chosen) return;
    if (byUser) history.replaceState(null, '', location.pathname + (entry === entries[0] ? '' : `?tab=${entry.name}`));
    chosen?.hide?.();
    chosen = entry;
    for (const {button, node} of entries) {
      node.hidden = node !== entry.node;
      button.ariaSelected = String(!node.hidden);
      button.tabIndex = node.hidden ? -1 : 0;
    }
    entry.show?.();
  }
  session.on('info', () => {
    if (!session.info) return;
    for (const {button, when} of entries) button.hidden = Boolean(when && !when(session));
    entries[0].button.classList.toggle('calling', session.info.approvals?.length > 0);
    const wanted = query.has('terminal') ? 'terminal' : query.get('tab');
    if (!chosen) choose(entries.find(({name, button}) => name === wanted && !button.hidden) ?? entries[0]);
  });
  session.signal.addEventListener('abort', () => chosen?.hide?.());
  const buttons = entries.map(({button}) => button);
  const onkeydown = (event) => arrows(event, buttons.filter((button) => button.checkVisibility()), 'ArrowLeft', 'ArrowRight')?.click();
  return [h('.tabs', {role: 'tablist', onkeydown}, buttons), h('.panels', entries.map(({node}) => node))];
}

function absence(failure) {
  if (failure?.code === 'unknown_session') return empty('search', 'No such session', h('p', 'It has been deleted, or is not made yet. It will show here once it is.'));
  return failure ? empty('alert', 'This session cannot be shown', h('p', failure.message)) : h('p.empty', 'Loading…');
}

export function sessionPage(signal, id) {
  const session = new Session(id, signal);
  const [heading, absent, outage, problem] = [h('.heading'), h('.absent'), h('p.outage'), problemLine()];
  const control = (name, label, title) =>
    h('button.small', {'title': title, 'aria-label': label, 'onclick': (event) => attempt(event.currentTarget, problem, () => session.send(name))}, icon(name), h('span', label));
  const compact = control('compact', 'Compact', 'Shrink the agent’s context');
  const stop = control('stop', 'Stop', 'End all work and processes. History and files stay.');
  const controls = h('.actions', canWrite() && [compact, stop]);
  const body = h('.session-body', tabbed(session));

  function draw() {
    const {info, failure} = session;
    body.hidden = controls.hidden = !info;
    compact.hidden = !session.can('compact');
    redraw(absent, [!info, failure?.message], () => !info && absence(failure));
    const [status, text] = connection();
    redraw(outage, status !== 'live' && status !== 'idle' && text, (what) => what && `${what}. What you see may be out of date.`);
    const title = info?.title || id;
    const about = info && joined(info.agent, info.worker ? `on ${info.worker}` : 'parked');
    redraw(heading, [title, about, info?.status, info?.reason], () => [
      h('.title', h('h1', title), info && h('span', {role: 'status'}, badge(info.status, statusText(info)))),
      h('p.about', about, info?.parent && [' · ', sessionLink(info.parent, 'parent session')]),
    ]);
    document.title = `${info?.status === 'waiting' ? '● ' : ''}${title} · Drover`;
  }
  session.on('info', draw);
  fleet.show(draw, signal);
  session.open();
  return h('.session', h('header', back(), heading, controls), outage, problem, absent, body);
}

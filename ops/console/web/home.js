import {canWrite} from './api.js';
import {h, icon, redraw} from './dom.js';
import {fleet} from './fleet.js';
import {isBusy, number, statusText} from './format.js';
import {newSession} from './new-session.js';
import {shortcuts} from './shortcuts.js';
import {badge, empty, sessionLink} from './widgets.js';

const tile = ([label, n]) => n != null && h('.card.tile', h('span.muted', label), h('strong', number(n)));

function summary() {
  const sessions = fleet.sessions;
  return sessions && {
    tiles: [
      ['Sessions', sessions.length], ['Active', sessions.filter(isBusy).length], ['Workers', fleet.workers?.length],
      ['Slots free for work', fleet.workers?.reduce((n, worker) => n + (worker.draining ? 0 : Math.max(0, worker.slots - worker.busy)), 0)],
    ],
    waiting: sessions.filter((session) => session.status === 'waiting'),
    none: !sessions.length,
  };
}

function overview({tiles, waiting, none}) {
  const start = canWrite() && h('button.primary', {onclick: newSession}, icon('plus'), 'New session');
  return [
    h('.tiles', tiles.map(tile)),
    none ? h('.card', empty('speech', 'No sessions yet', h('p', 'A session is one conversation with an agent or a shell, with files of its own.'), start))
    : !waiting.length ? h('.card', empty('check', 'Nothing waits for you', h('p', 'Sessions that need an approval or an answer show up here.')))
    : [h('h2.section', 'Waiting for you'), h('.card.links', waiting.map((session) =>
      sessionLink(session.session, h('span.name', session.title || session.session), badge(session.status, statusText(session)))))],
  ];
}

export function homePage(signal) {
  const body = h('.stack');
  fleet.show(() => redraw(body, summary(), (data) => data && overview(data)), signal);
  return h('.page', h('header', h('h1', 'Overview')), body,
    h('h2.section', 'Keyboard'), h('dl.shortcuts', shortcuts.map(([key, does]) => h('', h('dt', h('kbd', key)), h('dd', does)))));
}

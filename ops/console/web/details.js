import {h, redraw} from './dom.js';
import {count, dollars, joined, moment, number} from './format.js';
import {dot, facts, sessionLink} from './widgets.js';

const amount = (budget) => budget && joined(budget.usd && dollars(budget.usd), budget.tokens && count(budget.tokens, 'token'));

const part = (title, ...content) => h('section', h('h2.section', title), content);

function usage(row) {
  const tokens = (n) => n > 0 && number(n);
  return h('.usage', h('h3', row.model), facts([
    ['Input', number(row.input_tokens)], ['Cached', tokens(row.cached_input_tokens)], ['Cache writes', tokens(row.cache_write_tokens)],
    ['Output', number(row.output_tokens)], ['Cost', row.cost_usd == null ? 'unknown' : dollars(row.cost_usd)],
  ]));
}

function child({id, title, agent, busy, current_task_status: task}) {
  return sessionLink(id, dot(busy ? 'running' : task === 'failed' ? 'failed' : 'idle'), h('span.name', title || id), h('span.muted', agent));
}

function details(info, isShell) {
  const {settings} = info;
  const children = info.children?.filter(({deleted}) => !deleted) ?? [];
  return [
    part('Session', facts([
      ['Id', h('code', info.session)], ['Agent', info.agent], ['Model', settings.model], ['Effort', settings.effort],
      ['Worker', info.worker ?? 'none: parked'], ['Created', moment(info.created_at)],
      ['Repository', joined(settings.workspace?.git, settings.workspace?.ref)], ['Folder', settings.workspace?.path],
      ['Parent', info.parent && sessionLink(info.parent)], ['Fork of', settings.fork_of && sessionLink(settings.fork_of)],
      ['Budget', amount(settings.budget)], ['Spent', settings.budget && amount(info.spent)],
      ['Labels', info.labels && h('.tags', Object.entries(info.labels).map((pair) => h('span.tag', pair.join('='))))],
    ])),
    children.length > 0 && part('Sub-agents', h('.links', children.map(child))),
    info.waits?.length > 0 && part('Waits for', info.waits.map(({signal, until}) => h('p', joined(signal, until && `until ${moment(until)}`)))),
    !isShell && part('Usage', info.usage?.length ? info.usage.map(usage) : h('p.muted', 'None yet. It is counted as each turn ends.')),
  ];
}

export function detailsPanel(session) {
  const node = h('section.details');
  session.on('info', () => session.info && redraw(node, {...session.info, partial: null, last_seq: 0}, (info) => details(info, session.isShell)));
  return {node};
}

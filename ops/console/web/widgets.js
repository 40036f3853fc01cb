import {fill, h, icon} from './dom.js';
import {count} from './format.js';

export const dot = (status) => h('span.dot', {'data-status': status});

export const badge = (status, text = status) => h('span.badge', {'data-status': status}, dot(status), text);

export const empty = (symbol, title, ...rest) => h('.empty', icon(symbol), h('h2', title), rest);

export const brand = () => h('a.brand', {href: '/'}, h('img', {src: '/assets/icon.svg', alt: ''}), 'Drover');

export const back = () => h('a.button.quiet.back', {href: '/', 'aria-label': 'All sessions'}, icon('back'));

export const sessionLink = (id, ...content) => h('a', {href: `/sessions/${encodeURIComponent(id)}`}, content.length ? content : id);

export const field = (label, control, ...below) => h('.field', h('label', h('span', label), control), below);

export const problemLine = () => h('p.problem', {role: 'alert'});

export const facts = (rows) => h('dl.facts', rows.map(([name, value]) => value && [h('dt', name), h('dd', value)]));

// attempt runs one piece of work at a time for a control, and says why it failed. The control is not disabled, which would take its focus.
export async function attempt(control, problem, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = 'true';
  fill(problem);
  try {
    await work();
  } catch (error) {
    fill(problem, error.message);
  } finally {
    control.ariaBusy = null;
  }
}

// ask shows a form in a dialog, which stays until submit has succeeded.
export function ask(title, fields, verb, submit) {
  const problem = problemLine();
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(event.target, problem, async () => {
      const next = await submit();
      dialog.close();
      next?.();
    });
  };
  const dialog = h('dialog', {'aria-label': title, onclose: () => dialog.remove()},
    h('form', {onsubmit}, h('h2', title), fields, problem,
      h('.actions', h('button', {type: 'button', onclick: () => dialog.close()}, 'Cancel'), h('button.primary', verb))));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const shownAtFirst = 50_000;

// clipped draws the start of a text that is long enough to stall the page, and the rest on request.
export function clipped(text, draw) {
  if (text.length <= shownAtFirst) return draw(text);
  const node = h('', draw(text.slice(0, shownAtFirst)),
    h('button.small', {type: 'button', onclick: () => fill(node, h('pre.code', text))}, `Show all ${count(text.length, 'character')}`));
  return node;
}

export const code = (text) => clipped(text, (part) => h('pre.code', part));

// fold is a summary whose body is built when it is first opened.
export function fold(selector, summary, body) {
  const node = h(`details${selector}`, h('summary', icon('chevron'), summary));
  node.addEventListener('toggle', () => node.append(h('.body', body())), {once: true});
  return node;
}

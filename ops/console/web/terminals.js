import {canWrite} from './api.js';
import {fill, h, icon, keyed} from './dom.js';
import {exitText} from './format.js';
import {room} from './screen.js';
import {Terminal} from './terminal.js';
import {attempt, empty, problemLine} from './widgets.js';

// A phone's keyboard lacks these.
const touchKeys = [['Esc', {key: 'Escape'}], ['Tab', {key: 'Tab'}], ['^C', {key: 'c', ctrlKey: true}],
  ['←', {key: 'ArrowLeft'}], ['↓', {key: 'ArrowDown'}], ['↑', {key: 'ArrowUp'}], ['→', {key: 'ArrowRight'}]];

const label = ({name, key}) => key === 'main' ? name : `${name}:${key}`;

// terminalsPanel lists the session's terminals, opens and closes them, and views the chosen one while its tab is shown.
export function terminalsPanel(session) {
  let wanted = new URLSearchParams(location.search).get('terminal');
  let terminal, current, latest;
  // openedHere holds the terminals whose size follows this window.
  const openedHere = new Set();
  const [running, openers, notice, problem] = [h('.segments'), h('.actions'), h('p.outage', {role: 'status'}), problemLine()];
  const frame = h('.frame', {'tabindex': 0, 'aria-label': 'Terminal screen', 'onclick': () => getSelection().isCollapsed && terminal?.focus()});
  const fit = h('button.quiet.small', {onclick: () => { openedHere.add(current.id); terminal.fit(); }}, 'Fit to window');
  const close = h('button.quiet.small', {onclick: () => attempt(close, problem, () => session.send('terminal_close', {name: current.name, key: current.key}))}, icon('close'), 'Close');
  const controls = h('.actions', canWrite() && [h('span.hint', h('kbd', 'Ctrl+]'), ' leaves'), fit, close]);
  const keys = h('.touch-keys', canWrite() && touchKeys.map(([text, key]) =>
    h('button.small', {onpointerdown: (event) => event.preventDefault(), onclick: () => terminal?.press(key)}, text)));
  const node = h('section.pane', h('.toolbar', running, openers, h('span.gap'), controls), problem, notice, frame, keys);

  function hide() {
    terminal?.close();
    terminal = null;
  }

  function view(resource) {
    current = resource;
    const live = Boolean(resource && !resource.exit);
    controls.hidden = keys.hidden = !live;
    frame.classList.toggle('live', live);
    if (resource) history.replaceState(null, '', `?terminal=${encodeURIComponent(wanted = resource.id)}`);
    if (live && terminal?.id === resource.id) return;
    hide();
    if (live) {
      terminal = new Terminal(session.id, resource.id, frame, notice);
      if (openedHere.has(resource.id)) terminal.fit();
    } else if (resource) {
      openedHere.delete(resource.id);
      fill(frame, empty('terminal', `The terminal ${label(resource)} ${exitText(resource.exit)}`, resource.exit.output && h('pre.code', resource.exit.output)));
    } else {
      fill(frame, empty('terminal', wanted ? `There is no terminal ${wanted}` : 'No terminal is open', h('p', 'A terminal runs beside the agent, with the same files.')));
    }
  }

  const open = (name) => h('button.small', {onclick: (event) => attempt(event.currentTarget, problem, async () => {
    const {resource, outcome} = await session.send('terminal_open', {name, ...room(frame)});
    if (resource && outcome === 'applied') openedHere.add(resource.id);
    await choose(resource?.id);
    if (openedHere.has(terminal?.id)) terminal.fit();
  })}, icon('plus'), name === 'agent' ? 'Open the agent’s screen' : `Open ${name}`);

  async function choose(id) {
    wanted = id;
    await show();
    terminal?.focus();
  }

  async function load() {
    const list = async (fields) => (await session.ask('resources', {type: 'terminal', ...fields})).resources ?? [];
    const all = await list();
    return {all, chosen: wanted ? all.find(({id}) => id === wanted) ?? (await list({id: wanted}))[0] : all[0]};
  }

  async function show() {
    const asked = latest = load();
    try {
      const {all, chosen} = await asked;
      if (asked !== latest || node.hidden || session.signal.aborted) return;
      keyed(running, all, ({id}) => id, (resource) => h('button', {onclick: () => choose(resource.id)}, label(resource)))
        .forEach((button, i) => { button.ariaPressed = String(all[i] === chosen); });
      const names = canWrite() ? [session.can('screen') && 'agent', !session.offer?.no_workspace && 'shell', ...session.offer?.terminals ?? []] : [];
      keyed(openers, names.filter((name) => name && !all.some((resource) => label(resource) === name)), (name) => name, open);
      view(chosen);
    } catch (error) {
      if (asked === latest) fill(problem, error.message);
    }
  }

  session.on('event', ({type}) => type.startsWith('session.resource.') && !node.hidden && show());
  return {node, show, hide};
}

import {fill, h, icon} from './dom.js';
import {isEnding} from './drafts.js';
import {bytes, moment} from './format.js';
import {empty} from './widgets.js';

// source is the start of a file as numbered text. With an offset, any file comes as base64, up to 512 KiB.
function source({data, size}) {
  const start = Uint8Array.from(atob(data ?? ''), (character) => character.charCodeAt(0));
  if (!size) return empty('file', 'An empty file');
  if (start.includes(0)) return empty('file', 'A binary file', h('p', bytes(size)));
  const lines = new TextDecoder().decode(start).replace(/\r?\n$/, '').split(/\r\n?|\n/);
  return [
    start.length < size && h('p.hint', `The first ${bytes(start.length)} of ${bytes(size)}.`),
    h('.source', h('pre.numbers', {'aria-hidden': 'true'}, lines.map((_, i) => i + 1).join('\n')), h('pre', lines.join('\n'))),
  ];
}

export function filesPanel(session) {
  const [crumbs, view] = [h('nav.crumbs', {'aria-label': 'Path'}), h('.view', {tabindex: 0})];
  let place = {names: [], type: 'folder'};

  async function folder(names, cursor) {
    const page = await session.ask('files', {path: names.join('/'), cursor});
    const entries = (page.entries ?? []).sort((a, b) => (b.type === 'folder') - (a.type === 'folder'));
    const row = ({name, type, size, modified}) => h('button.entry', {onclick: () => { view.focus(); visit([...names, name], type); }},
      icon(type === 'folder' ? 'folder' : 'file'), h('span.name', name), h('span.muted', type === 'file' ? bytes(size) : type !== 'folder' && type), h('time.muted', moment(modified)));
    const more = page.cursor && h('button.small', {onclick: async () => more.replaceWith(h('', await folder(names, page.cursor).catch(failed)))}, 'Show more');
    return entries.length || cursor ? [entries.map(row), more] : empty('folder', names.length ? 'An empty folder' : 'No files yet');
  }

  const file = (names) => session.ask('file', {path: names.join('/'), offset: 0}).then(source);
  const failed = (error) => empty('alert', 'This cannot be shown', h('p', error.message));

  async function visit(names, type) {
    const here = place = {names, type};
    fill(crumbs, ['workspace', ...names].map((name, depth) =>
      h('button.link', {onclick: () => { view.focus(); visit(names.slice(0, depth), depth === names.length ? type : 'folder'); }}, name)));
    const content = await (type === 'folder' ? folder(names) : type === 'link' ? folder(names).catch(() => file(names)) : file(names)).catch(failed);
    if (here === place) fill(view, content);
  }

  const show = () => visit(place.names, place.type);
  const node = h('section.pane', h('.toolbar', crumbs, h('button.quiet.small', {onclick: show}, icon('refresh'), 'Refresh')), view);
  session.on('event', (event) => isEnding(event) && !node.hidden && show());
  return {node, show};
}

import {h} from './dom.js';

// Links, images and HTML stay as they were written, so nothing that an agent says can load or lead anywhere.

const span = /(`[^`\n]+`|\*\*[^*\n]+\*\*|(?<![\w*])\*[^*\s][^*\n]*(?<!\s)\*(?![\w*]))/;
const fence = /^\s*(`{3,})[^`]*$/;
const heading = /^#{1,6} +(.*)/;
const listItem = /^( *)(?:[-*+]|(\d{1,9})[.)]) +(.*)/;
const tableRule = /^\|[ :|-]+\|$/;
const deepestList = 6;

function inline(text) {
  return text.split(span).map((part, i) => {
    if (i % 2 === 0) return part;
    if (part.startsWith('`')) return h('code', part.slice(1, -1));
    return part.startsWith('**') ? h('strong', inline(part.slice(2, -2))) : h('em', inline(part.slice(1, -1)));
  });
}

function list(lines) {
  const open = [];
  for (const [, {length: indent}, start, text] of lines.map((line) => line.match(listItem))) {
    while (open.length > 1 && indent < open.at(-1).indent) open.pop();
    if (!open.length || (indent > open.at(-1).indent && open.length < deepestList)) {
      const node = h(start ? 'ol' : 'ul');
      open.at(-1)?.node.lastChild.append(node);
      open.push({indent, node});
    }
    open.at(-1).node.append(h('li', {value: start}, inline(text)));
  }
  return open[0].node;
}

function table([head, , ...body]) {
  const row = (line, tag) => h('tr', line.trim().replace(/^\||\|$/g, '').split(/(?<!\\)\|/).map((cell) => h(tag, inline(cell.trim()))));
  return h('.table', h('table', row(head, 'th'), body.map((line) => row(line, 'td'))));
}

export function markdown(text) {
  const lines = text.split(/\r\n|[\n\r\u2028\u2029]/);
  const blocks = [];
  let at = 0;
  const take = (wanted) => {
    const from = at;
    while (at < lines.length && wanted(lines[at])) at++;
    return lines.slice(from, at);
  };
  const atTable = () => lines[at].startsWith('|') && tableRule.test(lines[at + 1]?.trim());
  while (at < lines.length) {
    const line = lines[at];
    const ticks = line.match(fence)?.[1];
    if (ticks) {
      at++;
      blocks.push(h('pre.code', take((next) => !(next.trim().startsWith(ticks) && /^`+$/.test(next.trim()))).join('\n')));
      at++;
    } else if (heading.test(line)) {
      blocks.push(h('h3', inline(lines[at++].match(heading)[1])));
    } else if (listItem.test(line)) {
      blocks.push(list(take((next) => listItem.test(next))));
    } else if (atTable()) {
      blocks.push(table(take((next) => next.trimStart().startsWith('|'))));
    } else if (line.trim()) {
      blocks.push(h('p', inline(take((next) => next.trim() && !fence.test(next) && !heading.test(next) && !listItem.test(next) && !atTable()).join('\n'))));
    } else {
      at++;
    }
  }
  return h('.prose', blocks);
}

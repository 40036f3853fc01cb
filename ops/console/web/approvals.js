import {canWrite, get, sessionPath} from './api.js';
import {fill, h, icon, keyed} from './dom.js';
import {moment, visible} from './format.js';
import {markdown} from './markdown.js';
import {toolInput} from './tools.js';
import {attempt, clipped, problemLine, sessionLink} from './widgets.js';

// question gives a fieldset, and a function that reads its answers.
function question({id, text, choices = [], multiple}) {
  const boxes = choices.map(() => h('input', {type: multiple ? 'checkbox' : 'radio', name: `choice-${id}`, onchange: () => { if (!multiple) own.value = ''; }}));
  const own = h('input', {
    'placeholder': choices.length ? 'Or in your own words' : 'Your answer', 'aria-label': 'Your own answer',
    'oninput': () => multiple || boxes.forEach((box) => { box.checked = false; }),
  });
  return {
    id,
    node: h('fieldset', {disabled: !canWrite()}, h('legend', text),
      choices.map(({label, description}, i) => h('label.check', boxes[i], h('span', label, description && h('span.muted', ` · ${description}`)))), own),
    read: () => [...choices.filter((_, i) => boxes[i].checked).map(({label}) => label), own.value.trim()].filter(Boolean),
  };
}

function subject({kind, input, summary}) {
  if (kind === 'plan') return clipped(typeof input?.plan === 'string' ? input.plan : summary ?? '', markdown);
  return input && Object.keys(input).length ? toolInput(input) : h('p', visible(summary ?? ''));
}

function form(session, request) {
  const {kind, tool, options, lineage} = request;
  const questions = (request.questions ?? []).map(question);
  const problem = problemLine();
  const reason = kind !== 'question' && h('input', {'placeholder': 'Tell the agent why (optional)', 'aria-label': 'Message to the agent'});
  const decide = (fields) => attempt(node, problem, () => session.send('approval', {request: request.request, message: reason.value?.trim() || undefined, ...fields()}));
  const answers = () => {
    if (questions.some(({read}) => !read().length)) throw new Error('Answer each question first.');
    return {answers: Object.fromEntries(questions.map(({id, read}) => [id, read()]))};
  };
  const ways = kind === 'question' ? [['Answer', answers, true], ['Decline', () => ({decision: 'deny'})]]
    : options?.length ? options.map(({id, label, decision}) => [label, () => ({option: id}), decision === 'allow'])
    : [['Allow', () => ({decision: 'allow'}), true], ['Deny', () => ({decision: 'deny'})]];
  const first = ways.find(([, , allows]) => allows);
  // The second half of a double click could land on the next request.
  const button = (way) => h(way === first ? 'button.primary' : 'button', {type: 'button', onclick: (event) => event.detail < 2 && decide(way[1])}, way[0]);
  const onsubmit = (event) => {
    event.preventDefault();
    if (kind === 'question') decide(answers);
  };
  const node = h('form', {onsubmit, oninput: () => fill(problem)},
    h('header', icon(kind === 'tool' ? 'lock' : 'speech'),
      h('h2', {title: `Expires ${moment(request.expires_at)}`}, {plan: 'Approve this plan?', question: 'The agent asks'}[kind] ?? ['Allow ', h('code', visible(tool ?? 'this')), '?']),
      lineage && h('span.muted', 'from ', sessionLink(lineage.at(-1), 'a sub-agent'))),
    h('.subject', kind === 'question' ? questions.map((one) => one.node) : subject(request)), problem,
    canWrite() && h('.actions', ways.map(button), reason));
  return node;
}

// whole fetches what was too large to come with a request. Nobody should allow what they cannot read.
async function whole(session, request) {
  const full = {...request};
  for (const name of ['input', 'questions']) {
    const blob = request[`${name}_blob`];
    // A blob's id begins with its session's, which may be a descendant.
    if (blob) full[name] = await get(sessionPath(blob.id.split('.')[0], 'blobs', blob.id), {}, session.signal);
  }
  return full;
}

// approvals shows the session's open requests, its descendants' too.
export function approvals(session) {
  const list = h('.approvals', {'aria-live': 'polite'});
  const card = (request) => {
    const node = h('section.approval', {'tabindex': -1, 'data-key': 'a', 'aria-label': 'Approval'});
    whole(session, request).then((full) => fill(node, form(session, full)),
      (error) => fill(node, form(session, request), h('p.problem', `Only a part of this request is shown: ${error.message}`)));
    return node;
  };
  session.on('info', () => {
    const focused = list.contains(document.activeElement);
    keyed(list, session.info?.approvals ?? [], ({request}) => request, card);
    if (focused && !list.contains(document.activeElement)) (list.firstChild ?? list.parentNode.querySelector('textarea'))?.focus();
  });
  return list;
}

import {canWrite} from './api.js';
import {approvals} from './approvals.js';
import {composer} from './composer.js';
import {fill, h, keyed, redraw} from './dom.js';
import {isBusy, statusText} from './format.js';
import {answer, Transcript} from './transcript.js';
import {attempt, dot, empty, problemLine} from './widgets.js';

const draftTail = 20_000;
const queuedNames = {message: 'A message', compact: 'A compaction', clear: 'Clearing the context', recover: 'A recovery of the files', model_change: 'A change of model', effort_change: 'A change of effort', plan_mode_change: 'A change of plan mode'};

export function conversationPanel(session) {
  let transcript = new Transcript(session);
  const problem = problemLine();
  const older = h('button.small.older', {hidden: true, onclick: () => attempt(older, problem, () => session.loadOlder())}, 'Show earlier events');
  const [drafts, activity, queue] = [h('.entries'), h('p.activity'), h('.entries')];
  const blank = empty('speech', 'Nothing has been said yet', canWrite() && h('p', 'Send a message to start the agent.'));
  const column = h('.column');
  const scroller = h('.scroller', {'tabindex': 0, 'aria-label': 'Messages'}, column);
  const box = canWrite() && composer(session, () => { following = true; });

  // The view follows new text until the reader scrolls up.
  let following = true;
  let lastTop = 0;
  const fromEnd = () => scroller.scrollHeight - scroller.scrollTop;
  scroller.addEventListener('scroll', () => {
    if (fromEnd() - scroller.clientHeight < 40) following = true;
    else if (scroller.scrollTop < lastTop) following = false;
    lastTop = scroller.scrollTop;
  });
  column.addEventListener('click', ({target}) => { if (target.closest('summary')) following = false; });
  const sizes = new ResizeObserver(() => { if (following) scroller.scrollTop = scroller.scrollHeight; });
  [column, scroller].forEach((node) => sizes.observe(node));
  session.signal.addEventListener('abort', () => sizes.disconnect());

  function drawState() {
    const {info} = session;
    if (!info) return;
    blank.hidden = !session.events.length || session.hasOlder || isBusy(info) || transcript.entries.hasChildNodes() || transcript.messages.size > 0;
    const working = info.status !== 'waiting' && (isBusy(info) || ['children', 'wait'].includes(info.reason));
    redraw(activity, [working, info.status, info.reason], () => working && [dot(info.status), `${statusText(info)}…`]);
    // info can be behind the events, or ahead of them.
    const unseen = (info.queue ?? []).filter(({id, command}) => command !== 'message' || (session.hasOlder && !session.events.some(({turn}) => turn === id)));
    redraw(queue, unseen, () => unseen.map(({command}) => h('p.note.later', `${queuedNames[command] ?? command} is queued`)));
  }

  let frame;
  function drawDrafts() {
    const current = [...session.drafts.byItem];
    // A finished draft leaves at once, so that its text is never there twice. New text waits for the next frame.
    const nodes = keyed(drafts, current, ([item]) => item, () => h('.message.assistant.draft'));
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(() => current.forEach(([, {text}], i) =>
      redraw(nodes[i], text.length > draftTail ? `[…] ${text.slice(-draftTail)}` : text, (shown) => answer(session, shown))));
  }

  session.on('history', () => {
    const place = fromEnd();
    const focused = document.activeElement === older;
    transcript = new Transcript(session);
    older.hidden = !session.hasOlder;
    fill(column, older, problem, blank, transcript.entries, drafts, activity, transcript.waiting, queue);
    scroller.scrollTop = scroller.scrollHeight - place;
    if (focused) scroller.focus();
    drawState();
  });
  session.on('event', (event) => {
    transcript.add(event);
    drawState();
  });
  session.on('info', drawState);
  session.on('drafts', drawDrafts);
  return {node: h('section.conversation', scroller, h('.dock', approvals(session), box))};
}

import {commandID} from './api.js';
import {fill, h, icon, redraw} from './dom.js';
import {isBusy, joined} from './format.js';
import {changeSettings} from './settings.js';
import {attempt, problemLine} from './widgets.js';

const touch = matchMedia('(pointer: coarse)');

// A message's result can come after its page was left, and opened again with another box.
let newest;

// composer is the box to send from. Its text stays, across reloads too, until the session has accepted it.
export function composer(session, onSend) {
  const storageKey = `drover.unsent.${session.id}`;
  // What is stored is {text, sent}. `sent` is the last attempt, {id, text, if_busy}, whose fate is not known.
  const stored = () => JSON.parse(sessionStorage.getItem(storageKey)) ?? {text: ''};
  const store = (change) => sessionStorage.setItem(storageKey, JSON.stringify({...stored(), ...change}));
  const problem = problemLine();
  let acceptance;

  function accepted(id) {
    const {text, sent} = stored();
    if (!sent || sent.id !== id) return;
    const rest = text.startsWith(sent.text) ? text.slice(sent.text.length) : text;
    store({text: rest, sent: null});
    if (newest.session === session.id) newest.box.value = rest;
    fill(problem);
    acceptance?.resolve();
  }

  function send(ifBusy) {
    const text = box.value;
    if (!text.trim()) return;
    attempt(form, problem, async () => {
      const last = stored().sent;
      const sent = last?.text === text ? last : {id: commandID(), text, if_busy: ifBusy};
      store({text, sent});
      onSend();
      // The stream may tell of it before the request does, or alone.
      acceptance = Promise.withResolvers();
      const request = session.send('message', sent).then(() => accepted(sent.id), (failure) => {
        if (failure.answered && stored().sent?.id === sent.id) store({sent: null});
        throw failure;
      });
      await Promise.race([acceptance.promise, request]);
    });
  }

  const box = h('textarea', {
    'rows': 1, 'aria-label': 'Message', 'data-key': 'm', 'oninput': () => store({text: box.value}),
    'onkeydown': (event) => {
      if (event.key !== 'Enter' || event.shiftKey || event.isComposing || touch.matches) return;
      event.preventDefault();
      send();
    },
  }, stored().text);
  newest = {session: session.id, box};
  const button = (selector, onclick, ...content) => h(selector, {type: 'button', onclick}, content);
  const settings = button('button.quiet.small.settings', () => changeSettings(session));
  const interrupt = button('button.small', () => attempt(interrupt, problem, () => session.send('interrupt', {turn: session.info.turn})), icon('pause'), 'Interrupt');
  const steer = button('button.small', () => send('steer'), 'Steer');
  const submit = button('button.primary.small', () => send());
  const form = h('.composer', box, problem, h('.actions', settings, h('span.gap'), interrupt, steer, submit));
  steer.title = 'Send into the running turn';
  settings.title = 'Model, effort and plan mode';

  let fresh = true;
  session.on('info', () => {
    const {info} = session;
    if (!info) return;
    box.placeholder = session.isShell ? 'Run a script' : `Message ${info.agent}`;
    box.spellcheck = !session.isShell;
    box.autocapitalize = session.isShell ? 'off' : 'sentences';
    box.classList.toggle('script', session.isShell);
    interrupt.hidden = !isBusy(info);
    steer.hidden = !info.turn || !session.can('steer');
    settings.hidden = !['model', 'effort', 'plan_mode'].some((ability) => session.can(ability));
    const {model, effort} = info.settings;
    redraw(settings, joined(model ?? 'Default model', effort, info.plan_mode && 'plan mode'), (text) => [icon('sliders'), h('span', text)]);
    redraw(submit, isBusy(info), (busy) => [icon('send'), busy ? 'Queue' : 'Send']);
    // The panel is shown by a later listener.
    if (fresh && !touch.matches) queueMicrotask(() => document.activeElement.matches('main, body') && box.focus());
    fresh = false;
  });
  const notice = ({type, turn}) => type === 'message.accepted' && accepted(turn);
  session.on('event', notice);
  session.on('history', () => session.events.forEach(notice));
  return form;
}

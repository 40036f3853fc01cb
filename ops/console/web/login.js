import {login, signIn} from './api.js';
import {fill, h} from './dom.js';
import {attempt, brand, field, problemLine} from './widgets.js';

const linkedTicket = () => new URLSearchParams(location.hash.slice(1)).get('ticket');

// A link that is pasted over the same page changes only the fragment.
addEventListener('hashchange', () => linkedTicket() && location.reload());

// signedIn resolves once there is a ticket: from the link, from an earlier visit or from the form.
export async function signedIn() {
  const problem = problemLine();
  const ticket = linkedTicket();
  if (ticket) {
    history.replaceState(null, '', location.pathname + location.search);
    await signIn(ticket).catch((error) => fill(problem, error.code === 'unauthorized' ? 'That link has expired, or is not for this gateway.' : error.message));
  }
  if (login) return;

  const token = h('input', {type: 'password', name: 'token', required: true, autocomplete: 'off', pattern: '\\s*[!-~]+\\s*'});
  await new Promise((resolve) => {
    const onsubmit = (event) => {
      event.preventDefault();
      attempt(event.target, problem, () => signIn(token.value.trim()).then(resolve));
    };
    fill(document.body, h('main.login', brand(), h('form.card', {onsubmit},
      h('h1', 'Sign in'),
      h('p.muted', 'Run ', h('code', 'drover console'), ' for a link that signs you in, or give a token of this gateway.'),
      field('Token', token), problem, h('button.primary', 'Sign in'),
      h('p.hint', 'The token is exchanged for a 12-hour ticket, and is not stored.'))));
    token.focus();
  });
}

const storageKey = 'drover.ticket';
const twelveHours = 12 * 60 * 60;

const storedLogin = () => JSON.parse(localStorage.getItem(storageKey));

// login is this tab's {ticket, scope, prefix, expires_at}, or null.
export let login = storedLogin();

export const canWrite = () => login.scope === 'write';

export async function signIn(secret) {
  const response = await call('/v1/tickets', {secret, body: {ttl: twelveHours}});
  login = await response.json();
  localStorage.setItem(storageKey, JSON.stringify(login));
}

export function signOut() {
  localStorage.removeItem(storageKey);
  location.reload();
}

// Signing out reaches the other tabs.
addEventListener('storage', ({key, newValue}) => key === storageKey && !newValue && location.reload());

export class Failure extends Error {
  // `answered` says that it is a command's result, so nothing more will come of that command.
  constructor({code, message, retryable}, answered = false) {
    super(message);
    Object.assign(this, {code, retryable, answered});
  }
}

const unreachable = () => new Failure({code: 'unreachable', message: 'The gateway does not answer.', retryable: true});

// call makes one request, and throws a Failure unless it succeeds.
export async function call(path, {body, signal, secret} = {}) {
  const response = await fetch(path, {
    method: body ? 'POST' : 'GET', body: body && JSON.stringify(body), signal, cache: 'no-store',
    headers: {'Authorization': `Bearer ${secret ?? login.ticket}`, 'Content-Type': 'application/json'},
  }).catch(() => { throw unreachable(); });
  if (response.ok) return response;
  if (response.status === 401 && secret === undefined) {
    // Another tab may have signed in since.
    if (storedLogin()?.ticket === login.ticket) signOut();
    else location.reload();
  }
  // A proxy in between answers with a page of its own.
  const {error} = await response.json().catch(() => ({}));
  throw error ? new Failure(error) : unreachable();
}

const read = (response) => response.json().catch(() => { throw unreachable(); });

export function get(path, fields = {}, signal) {
  const given = Object.entries(fields).filter(([, value]) => value || value === 0);
  return call(`${path}?${new URLSearchParams(given)}`, {signal}).then(read);
}

export const sessionPath = (id, ...rest) => ['/v1/sessions', ...[id, ...rest].map(encodeURIComponent)].join('/');

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// crypto.randomUUID is missing on plain HTTP.
export const randomHex = (size) => Array.from(crypto.getRandomValues(new Uint8Array(size)), (b) => b.toString(16).padStart(2, '0')).join('');

export const commandID = () => `web-${randomHex(12)}`;

// These wait their place between turns. To wait for their results would hold one of the browser's six connections meanwhile.
const queuedCommands = ['compact', 'model_change', 'effort_change', 'plan_mode_change'];

// command sends a command, again under the same id if need be, and throws unless it was taken.
export async function command(session, name, fields = {}) {
  const body = {id: commandID(), actor: 'console', ...fields};
  const waits = !queuedCommands.includes(name);
  let result;
  for (let tries = 1; !result; tries++) {
    try {
      result = await call(sessionPath(session, name) + (waits ? '?wait=result' : ''), {body}).then(read);
    } catch (error) {
      if (!error.retryable || tries === 4) throw error;
      await sleep(300 * tries);
    }
  }
  if (result.error) throw new Failure(result.error, true);
  if (waits && !result.outcome) throw new Failure({message: 'It is stored, but no worker has taken it yet.'});
  return result;
}

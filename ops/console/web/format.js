const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumFractionDigits: 1});

export const number = (n) => n.toLocaleString('en');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const joined = (...parts) => parts.filter(Boolean).join(' · ');

export const dollars = (usd) => `$${usd.toFixed(usd < 1 ? 4 : 2)}`;

export const moment = (time) => new Date(time).toLocaleString(undefined, {dateStyle: 'medium', timeStyle: 'short'});

export function bytes(n) {
  const power = Math.min(3, Math.floor(Math.log2(n || 1) / 10));
  return power ? `${(n / 1024 ** power).toFixed(1)} ${'KMG'[power - 1]}iB` : `${n} B`;
}

export function age(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 1) return 'now';
  if (minutes < 60) return `${minutes}m`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

export function duration(ms) {
  if (ms < 100) return '';
  return ms < 60_000 ? `${(ms / 1000).toFixed(1)} s` : `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

export function usageLine(usage) {
  const sum = (...names) => usage.reduce((total, row) => names.reduce((n, name) => n + row[name], total), 0);
  return usage.length > 0 && joined(
    `${compact.format(sum('input_tokens', 'cached_input_tokens', 'cache_write_tokens'))} in`,
    `${compact.format(sum('output_tokens'))} out`,
    usage.every((row) => row.cost_usd != null) && dollars(sum('cost_usd')));
}

const reasons = {
  approval: 'needs approval', terminal: 'needs you at its screen', no_slot: 'waiting for a slot', no_worker: 'waiting for a worker',
  no_healthy_worker: 'waiting for a healthy worker', stopping: 'stopping',
  children: 'waiting for sub-agents', wait: 'waiting to be woken', stopped: 'stopped', recovering: 'recovering', compacting: 'compacting',
};

export const statusText = ({status, reason}) => reasons[reason] ?? joined(status, reason);

export const isBusy = ({status}) => status !== 'idle' && status !== 'failed';

export function exitText({reason, code}) {
  if (reason === 'exited') return code == null ? 'exited' : `exited with status ${code}`;
  return {lost: 'was lost with its worker', transferred: 'moved to another session'}[reason] ?? 'was closed';
}

// visible spells out the characters that could hide or reorder a part of what a person is asked to allow.
export const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);

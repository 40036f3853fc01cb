const cursorKeys = {ArrowUp: 'A', ArrowDown: 'B', ArrowRight: 'C', ArrowLeft: 'D', Home: 'H', End: 'F'};
const functionKeys = {F1: 'P', F2: 'Q', F3: 'R', F4: 'S'};
const numberedKeys = {Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21, F11: 23, F12: 24};
const plainKeys = {Enter: '\r', Tab: '\t', Backspace: '\x7f', Escape: '\x1b'};

// keyBytes is what an xterm sends for a key. It is undefined for text, which comes as input, and for the browser's own keys.
export function keyBytes({key, shiftKey = false, altKey = false, ctrlKey = false, metaKey}, applicationKeys) {
  if (metaKey || (shiftKey && key === 'Insert')) return undefined;
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  const letter = cursorKeys[key] ?? functionKeys[key];
  if (letter && modifiers > 1) return `\x1b[1;${modifiers}${letter}`;
  if (letter) return (applicationKeys || key in functionKeys ? '\x1bO' : '\x1b[') + letter;
  if (key in numberedKeys) return `\x1b[${numberedKeys[key]}${modifiers > 1 ? `;${modifiers}` : ''}~`;
  if (key === 'Tab' && shiftKey) return '\x1b[Z';
  if (key in plainKeys) return (altKey ? '\x1b' : '') + plainKeys[key];
  // Ctrl with Alt is how some systems report AltGr, and Ctrl-V and Ctrl-Shift-letter are left for pasting and copying.
  if (ctrlKey && !altKey && /^[a-uw-z@[\\^_ ]$/.test(shiftKey ? key : key.toLowerCase())) return String.fromCharCode(key.charCodeAt(0) & 0x1f);
  // On a Mac, Option types characters.
  if (altKey && !ctrlKey && /^[!-~]$/.test(key) && !navigator.platform.startsWith('Mac')) return `\x1b${key}`;
  return undefined;
}

// pasteBytes drops control characters, with which pasted text could end its own brackets and run.
export function pasteBytes(text, bracketed) {
  const clean = text.replace(/\r?\n/g, '\r').replace(/(?![\r\t])\p{Cc}/gu, '');
  return bracketed ? `\x1b[200~${clean}\x1b[201~` : clean;
}

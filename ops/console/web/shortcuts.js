export const shortcuts = [
  ['/', 'Filter the sessions'], ['n', 'New session'], ['w', 'Workers'], ['m', 'Write a message'],
  ['a', 'Go to an approval'], ['1–5', 'Switch tabs'], ['Esc', 'Leave a text box'], ['Ctrl+]', 'Leave a terminal'],
];

// A key presses, or else focuses, the element that has it as data-key.
export function listenForShortcuts() {
  addEventListener('keydown', (event) => {
    if (event.defaultPrevented || event.isComposing || event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    if (event.target.matches('input, textarea, select')) {
      if (event.key === 'Escape') event.target.blur();
      return;
    }
    const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]:not([hidden])`);
    if (!target) return;
    event.preventDefault();
    const panel = target.closest('[role=tabpanel][hidden]');
    if (panel) document.querySelector(`[aria-controls=${panel.id}]`).click();
    target.focus();
    if (target.matches('a, button')) target.click();
  });
}

// arrows moves the focus among controls, and returns the one that it went to.
export function arrows(event, controls, previous, next) {
  const step = {[previous]: -1, [next]: 1}[event.key];
  const target = step && controls[controls.indexOf(event.target) + step];
  if (!target) return null;
  event.preventDefault();
  target.focus();
  return target;
}

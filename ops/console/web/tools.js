import {fill, h, icon} from './dom.js';
import {visible} from './format.js';
import {code, fold} from './widgets.js';

const isObject = (value) => Boolean(value) && typeof value === 'object' && !Array.isArray(value);

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

// gist is the argument that says most about a call, by the names that tools commonly use.
function gist(input) {
  const values = ['command', 'file_path', 'pattern', 'path', 'url', 'query', 'description', 'title', 'text'].map((name) => input?.[name]);
  return visible((values.find((value) => value && typeof value === 'string') ?? (isObject(input) && !Object.keys(input).length ? '' : JSON.stringify(input))).slice(0, 200));
}

// toolInput shows every argument, and strings as they read.
export function toolInput(input) {
  const value = (one) => code(visible(typeof one === 'string' ? one : JSON.stringify(one, null, 2)));
  return isObject(input) ? h('dl.arguments', Object.entries(input).map(([name, one]) => [h('dt', visible(name)), h('dd', value(one))])) : value(input);
}

// toolCall is a row for a call, which finish gives its output. The call is missing if it lies before the loaded history.
export function toolCall(call) {
  const input = call && parsed(call.arguments ?? '{}');
  const [mark, output] = [h('span.mark', h('span.spinner', {'role': 'img', 'aria-label': 'Running'})), h('.output')];
  let result;
  const showOutput = () => fill(output, result && [h('span.label', result.is_error ? 'error' : 'output'), code(result.output || '(none)')]);
  const node = fold('.tool', [h('span.name', call?.name ?? 'An earlier call'), h('code.gist', call && gist(input)), mark], () => [call && toolInput(input), showOutput()]);
  return {
    node,
    finish(item) {
      result = item;
      node.dataset.outcome = item.is_error ? 'error' : 'done';
      fill(mark, h('span', {'role': 'img', 'aria-label': item.is_error ? 'Failed' : 'Done'}, icon(item.is_error ? 'close' : 'check')));
      if (output.isConnected) showOutput();
    },
  };
}

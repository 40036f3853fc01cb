import {sleep} from './api.js';
import {fill, h} from './dom.js';
import {ask, field} from './widgets.js';

// choice is a text box with suggestions, since an agent may take names that it does not list.
function choice(label, value) {
  const input = h('input', {name: label.toLowerCase(), value, placeholder: 'The agent’s default', autocomplete: 'off', autocapitalize: 'off'});
  const tags = h('.tags');
  const pick = (name) => {
    input.value = name;
    input.dispatchEvent(new Event('input'));
  };
  return {
    input, tags,
    node: field(label, input, tags),
    read: () => input.value.trim() || null,
    suggest: (names) => fill(tags, names?.map((name) => h('button.tag', {type: 'button', onclick: () => pick(name)}, name))),
  };
}

// changeSettings asks for the model, the effort and plan mode, as far as the agent has them.
export async function changeSettings(session) {
  const {settings, plan_mode: planning} = session.info;
  const [model, effort] = [choice('Model', settings.model), choice('Effort', settings.effort)];
  const plan = h('input', {type: 'checkbox', name: 'plan', checked: planning});
  const dialog = ask('Model and effort', [
    session.can('model') && model.node, session.can('effort') && effort.node,
    session.can('plan_mode') && h('label.check', plan, 'Plan mode: look and plan, and change nothing'),
    h('p.hint', 'A change takes its place in the queue, and holds for later turns.'),
  ], 'Apply', async () => {
    if (model.read() !== (settings.model ?? null)) await session.send('model_change', {model: model.read()});
    if (effort.read() !== (settings.effort ?? null)) await session.send('effort_change', {effort: effort.read()});
    if (plan.checked !== planning) await session.send('plan_mode_change', {enabled: plan.checked});
  });

  effort.suggest(session.offer?.efforts);
  fill(model.tags, h('span.hint', 'Asking the agent for its models…'));
  while (dialog.open && session.can('model')) {
    try {
      const models = (await session.ask('models')).models ?? [];
      const suggestEfforts = () => {
        const efforts = models.find((one) => model.read() ? one.id === model.read() : one.default)?.efforts;
        effort.suggest(efforts?.length ? efforts : session.offer?.efforts);
      };
      model.suggest(models.map(({id}) => id));
      model.input.addEventListener('input', suggestEfforts);
      suggestEfforts();
      return;
    } catch (error) {
      if (error.code !== 'not_ready') return void fill(model.tags, h('span.hint', error.message));
      await sleep(700);
    }
  }
}

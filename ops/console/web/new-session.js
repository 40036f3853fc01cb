import {command, login, randomHex} from './api.js';
import {fill, h} from './dom.js';
import {fleet} from './fleet.js';
import {go} from './router.js';
import {ask, field} from './widgets.js';

export async function newSession() {
  await fleet.offersKnown;
  if (document.querySelector('dialog[open]')) return;
  const id = (login.prefix ?? '') + randomHex(5);
  const offers = fleet.offers;
  const input = (name, placeholder, more) => h('input', {name, placeholder, autocomplete: 'off', autocapitalize: 'off', ...more});
  // A ticket with a prefix cannot see what the workers offer.
  const agent = offers.length ? h('select', {name: 'agent', onchange: fit}, offers.map((offer) => h('option', offer.name)))
    : input('agent', 'A name that a worker offers', {required: true, value: fleet.sessions?.[0]?.agent});
  const title = input('title', 'Optional');
  const model = input('model', 'The agent’s default', {list: 'offered-models'});
  const git = input('git', 'Optional: https://…', {type: 'url'});
  const models = h('datalist', {id: 'offered-models'});
  const [modelField, gitField] = [field('Model', model, models), field('Git repository', git)];

  function fit() {
    const offer = offers.find(({name}) => name === agent.value);
    model.disabled = modelField.hidden = Boolean(offer && !offer.abilities?.includes('model'));
    git.disabled = gitField.hidden = Boolean(offer?.no_workspace);
    fill(models, offer?.models?.map((name) => h('option', name)));
  }
  fit();

  const given = (control) => (!control.disabled && control.value.trim()) || undefined;
  ask('New session', [field('Agent', agent), field('Title', title), modelField, gitField], 'Create', async () => {
    await command(id, 'create', {agent: given(agent), title: given(title), model: given(model), workspace: given(git) && {git: given(git)}});
    fleet.refresh();
    return () => go(`/sessions/${id}`);
  });
}

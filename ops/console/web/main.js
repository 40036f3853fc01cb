import {fill, h} from './dom.js';
import {fleet} from './fleet.js';
import {homePage} from './home.js';
import {signedIn} from './login.js';
import {currentSession, route} from './router.js';
import {sessionPage} from './session-page.js';
import {listenForShortcuts} from './shortcuts.js';
import {sidebar} from './sidebar.js';
import {workersPage} from './workers.js';

await signedIn();
fleet.watch();
listenForShortcuts();

const main = h('main', {tabindex: -1});
fill(document.body, h('button.skip', {onclick: () => main.focus()}, 'Skip to the content'), h('.app', sidebar(), main));

let visit;
route(() => {
  const first = !visit;
  visit?.abort();
  visit = new AbortController();
  const session = currentSession();
  const page = session ? 'session' : location.pathname === '/workers' ? 'workers' : 'home';
  document.body.dataset.page = page;
  document.title = 'Drover';
  fill(main, {session: sessionPage, workers: workersPage, home: homePage}[page](visit.signal, session));
  if (!first) main.focus();
});

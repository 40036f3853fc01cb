export function go(url) {
  history.pushState(null, '', url);
  dispatchEvent(new PopStateEvent('popstate'));
}

// route calls show now and after each change of address, and keeps links within the page.
export function route(show) {
  addEventListener('popstate', show);
  addEventListener('click', (event) => {
    const link = event.target.closest('a[href^="/"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (link.href !== location.href) go(link.href);
  });
  show();
}

export const currentSession = () => location.pathname.match(/^\/sessions\/([^/]+)$/)?.[1];

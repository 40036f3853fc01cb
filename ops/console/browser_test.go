package console_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	windows "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/drover/drover/testenv"
	"github.com/drover/drover/testenv/programs"
)

// chromium is one process for all the tests that run side by side.
var chromium struct {
	sync.Mutex
	users int
	ctx   context.Context
	end   func()
}

// shareChromium makes the test a parallel one.
func shareChromium(t *testing.T) {
	t.Helper()
	path := programs.Need(t, "chromium")
	defer t.Parallel()
	chromium.Lock()
	defer chromium.Unlock()
	chromium.users++
	t.Cleanup(func() {
		chromium.Lock()
		defer chromium.Unlock()
		if chromium.users--; chromium.users == 0 {
			chromium.end()
		}
	})
	if chromium.users > 1 {
		return
	}
	allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 800), chromedp.DisableGPU, chromedp.WSURLReadTimeout(testenv.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("force-prefers-reduced-motion", true),
		// Each window would otherwise load pages for the browser's own address bar.
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess"),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, cancel := chromedp.NewContext(allocator)
	chromium.ctx, chromium.end = ctx, func() {
		cancel()
		release()
	}
	check(t, chromedp.Do(ctx))
}

// browser is a window. An uncaught exception, or a breach of the page's policy, fails the test.
type browser struct {
	t   *testing.T
	ctx context.Context
}

// openWindow follows shareChromium. Tests share no storage, since each has a port of its own.
func openWindow(t *testing.T) *browser {
	ctx, cancel := chromedp.NewContext(chromium.ctx)
	b, messages := &browser{t, ctx}, chromedp.Console(ctx)
	var reading sync.WaitGroup
	reading.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			} else if message.IsException() || message.Source == "security" {
				t.Errorf("the page reports %s", message)
			}
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := evaluate[string](b, "document.body.innerText") // the browser may be what has failed
			t.Logf("the page:\n%.3000s", text)
		}
		cancel()
		reading.Wait()
	})
	return b
}

func (b *browser) patience() (context.Context, context.CancelFunc) {
	return context.WithTimeout(b.ctx, testenv.Patience)
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := b.patience()
	defer cancel()
	check(b.t, chromedp.Do(ctx, actions...))
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

func (b *browser) setWindow(state windows.WindowState) {
	b.t.Helper()
	window, err := chromedp.Call(b.ctx, windows.GetWindowForTarget, windows.GetWindowForTargetParams{})
	check(b.t, err)
	_, err = chromedp.Call(b.ctx, windows.SetWindowBounds, windows.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &windows.Bounds{WindowState: state}})
	check(b.t, err)
}

// evaluate runs a script, in which each %s is an argument and shown(selector) lists what is rendered.
func evaluate[T any](b *browser, script string, arguments ...string) (T, error) {
	for _, argument := range arguments {
		literal, _ := json.Marshal(argument) // a string always encodes
		script = strings.Replace(script, "%s", string(literal), 1)
	}
	ctx, cancel := b.patience()
	defer cancel()
	const shown = "var shown = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility());"
	return chromedp.Run(ctx, chromedp.Evaluate[T](shown+script, chromedp.EvalAwaitPromise))
}

func value[T any](b *browser, script string, arguments ...string) T {
	b.t.Helper()
	result, err := evaluate[T](b, script, arguments...)
	check(b.t, err)
	return result
}

// until waits for a script to be true.
func (b *browser) until(script string, arguments ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if holds, err := evaluate[bool](b, "Boolean("+script+")", arguments...); !holds {
			return errors.Join(fmt.Errorf("it is not so that %s %q", script, arguments), err)
		}
		return nil
	})
}

// sees waits until an element shows a text.
func (b *browser) sees(selector, text string) {
	b.t.Helper()
	b.until("shown(%s).some((node) => node.innerText.includes(%s))", selector, text)
}

// seesOnly waits until the elements are those with these texts, in order. With none, it waits until there is none.
func (b *browser) seesOnly(selector string, want ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if got, err := evaluate[[]string](b, "shown(%s).map((node) => node.innerText.trim())", selector); err != nil || !slices.Equal(got, want) {
			return errors.Join(fmt.Errorf("%s shows %q, want %q", selector, got, want), err)
		}
		return nil
	})
}

// click uses the mouse on the element with that text. The page follows new text, and can move the
// element from under the mouse, so a click that lands elsewhere is swallowed and made again.
func (b *browser) click(selector, text string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		point, err := evaluate[[]float64](b, `{
			const node = shown(%s).find((node) => node.innerText.includes(%s));
			node.scrollIntoView({block: 'nearest'});
			window.aim = {hit: false, end: new AbortController()};
			for (const type of ['mousedown', 'click']) {
				addEventListener(type, (event) => {
					if (node.contains(event.target)) return aim.hit = type === 'click';
					event.preventDefault();
					event.stopPropagation();
				}, {capture: true, signal: aim.end.signal});
			}
			const box = node.getBoundingClientRect();
			[box.x + box.width / 2, box.y + box.height / 2];
		}`, selector, text)
		if err == nil {
			b.do(chromedp.MouseClickXY(point[0], point[1]))
			// Only a hit can lead away from the page, and so fail this script.
			if missed, _ := evaluate[bool](b, "Boolean(window.aim && (aim.end.abort(), !aim.hit))"); !missed {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("%s with %q cannot be clicked", selector, text), err)
	})
}

// press sends a key's text with the key, as a keyboard does. chromedp.KeyEvent would type it even if the page has taken the key.
func (b *browser) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.NativeVirtualKeyCode = 0
		if chromedp.KeyModifiers(modifiers...)(down); len(modifiers) == 0 {
			down.Text = events[1].Text
		}
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event)
			check(b.t, err)
		}
	}
}

func (b *browser) focused(selector string) {
	b.t.Helper()
	b.until("document.activeElement.matches(%s)", selector)
}

// write puts text into a box, as an input method does.
func (b *browser) write(selector, text string) {
	b.t.Helper()
	b.click(selector, "")
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	check(b.t, err)
}

// say sends a message, and waits until it has left the box.
func (b *browser) say(text string) {
	b.t.Helper()
	b.write(messageBox, text)
	b.press("\r")
	b.holds(messageBox, "")
}

func (b *browser) holds(selector, text string) {
	b.t.Helper()
	b.until("shown(%s)[0]?.value === %s", selector, text)
}

const (
	messageBox = ".composer textarea"
	answers    = ".assistant"
	status     = ".title .badge"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package dashboard_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/terracefs/terrace/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of each page, in light and dark")

// browser is one tab of headless Chromium.
type browser struct {
	t   *testing.T
	ctx context.Context

	complaints *complaints
}

// complaints are the exceptions and the breaches of policy that a page has logged.
type complaints struct {
	mu    sync.Mutex
	texts []string
}

func startBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		testenv.Skip(t, "chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		// The page must do without the internet, and the browser has no business there.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)); err != nil {
		t.Fatal(err)
	}
	b := browser{t, ctx, new(complaints)}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			// Some requests are meant to fail.
			if err == nil && (m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException) && !strings.Contains(m.URL, "/v1/") {
				b.complaints.mu.Lock()
				b.complaints.texts = append(b.complaints.texts, fmt.Sprintf("%s:%d: %s", m.URL, m.Line+1, m.Text))
				b.complaints.mu.Unlock()
			}
		}
	}()
	return b
}

// step runs a subtest in the same tab, unless an earlier one has failed.
func (b browser) step(name string, test func(browser)) {
	if !b.t.Failed() {
		b.t.Run(name, func(t *testing.T) {
			b.t = t
			test(b)
			b.requireNoComplaint()
		})
	}
}

func (b browser) requireNoComplaint() {
	b.t.Helper()
	b.complaints.mu.Lock()
	defer b.complaints.mu.Unlock()
	if len(b.complaints.texts) > 0 {
		b.t.Fatalf("the console has %q", b.complaints.texts)
	}
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func eval[T any](b browser, format string, args ...any) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
}

func (b browser) open(url string) {
	b.t.Helper()
	run(b, chromedp.Navigate("about:blank"))
	run(b, chromedp.Navigate(url))
}

func (b browser) goTo(fragment string) { eval[string](b, "location.hash = %q", fragment) }

// press sends keys to whatever has the focus.
func (b browser) press(keys string) { run(b, chromedp.KeyEvent(keys)) }

// focus waits for an element that has some text, and gives it the focus.
func (b browser) focus(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`(e => (e?.focus(), e === document.activeElement))([...document.querySelectorAll(%q)].find(e => e.textContent.includes(%q)))`, selector, text))
}

// follow activates a link by the keyboard.
func (b browser) follow(selector, text string) {
	b.t.Helper()
	b.focus(selector, text)
	b.press("\r")
}

func (b browser) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, `[...document.querySelectorAll(%q)].map(e => e.innerText.replace(/[\t\n]+/g, " ").trim())`, selector)
}

func (b browser) await(what string, cond func() bool) {
	b.t.Helper()
	met := false
	defer func() {
		if !met {
			b.t.Logf("the page says:\n%s", b.texts("body"))
		}
	}()
	testenv.Eventually(b.t, what, func() bool {
		b.requireNoComplaint()
		return cond()
	})
	met = true
}

func (b browser) until(condition string) {
	b.t.Helper()
	b.await(condition, func() bool { return eval[bool](b, "%s", condition) })
}

// shows waits until the elements have all of some texts. Meanwhile it has the page ask again, as on a return to its tab.
func (b browser) shows(selector string, want ...string) {
	b.t.Helper()
	asked := time.Now()
	b.await(fmt.Sprintf("%s to show %q", selector, want), func() bool {
		got := strings.Join(b.texts(selector), "\n")
		for _, text := range want {
			if strings.Contains(got, text) {
				continue
			}
			if time.Since(asked) > 250*time.Millisecond {
				b.refresh()
				asked = time.Now()
			}
			return false
		}
		return true
	})
}

func (b browser) refresh() { eval[bool](b, `document.dispatchEvent(new Event("visibilitychange"))`) }

func (b browser) wantCount(selector string, want int) {
	b.t.Helper()
	if got := b.texts(selector); len(got) != want {
		b.t.Errorf("%d of %s, want %d: %q", len(got), selector, want, got)
	}
}

func (b browser) useTheme(theme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// look checks that the page fits its window, and takes its pictures if the flag asks for them.
func (b browser) look(name string) {
	b.t.Helper()
	if wider := eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); wider > 0 {
		b.t.Errorf("%s is %d pixels wider than its window", name, wider)
	}
	if *screenshots == "" {
		return
	}
	for _, theme := range []string{"dark", "light"} {
		b.useTheme(theme)
		b.photograph(filepath.Join(*screenshots, name+"-"+theme+".png"))
	}
}

func (b browser) photograph(path string) {
	b.t.Helper()
	if err := os.WriteFile(path, run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
		b.t.Fatal(err)
	}
}

// paste replaces the text of the field that has the focus, and presses Enter.
func (b browser) paste(text string) {
	b.t.Helper()
	eval[string](b, "document.activeElement.value = %q", text)
	b.press("\r")
}

// leastContrast is WCAG's ratio for the faintest text on the page.
func (b browser) leastContrast() float64 {
	return eval[float64](b, `{
		const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(c => ((c / 255 + 0.055) / 1.055) ** 2.4)
			.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05)
		const behind = e => (c => c === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : c)(getComputedStyle(e).backgroundColor)
		const ratios = [...document.querySelectorAll("body *")].filter(e => e.innerText && [...e.childNodes].some(n => n instanceof Text))
			.map(e => light(getComputedStyle(e).color) / light(behind(e)))
		Math.min(...ratios.map(r => Math.max(r, 1 / r)))
	}`)
}

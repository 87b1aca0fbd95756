package dashboard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/nfs4client"
)

const protect = "{name: everything-is-safe, place_on: filer}"

func TestInChromium(t *testing.T) {
	b := startBrowser(t)
	b.step("2 hosts", func(b browser) {
		c := startCluster(b.t, "gpu01", "gpu02")
		s := &story{cluster: c, gpu01: c.mount("gpu01", true), gpu02: c.mount("gpu02", true), way: startWay(b.t, c.url())}
		b.step("signing in", s.signingIn)
		b.step("traffic", s.traffic)
		b.step("risk and moves", s.riskAndMoves)
		b.step("hostile names", s.hostileNames)
		b.step("a long folder", s.longFolder)
		b.step("themes and a phone", s.looks)
		b.step("a volume is down", s.volumeDown)
		b.step("a group is silent", s.silentGroup)
		b.step("polling", polling)
		b.step("the mds hangs", s.hang)
		b.step("the token is revoked", s.revoked)
		b.step("the mds stops", s.stop)
	})
	b.step("1,000 hosts", thousandHosts)
}

// story is a small cluster, which its steps leave safe and showing.
type story struct {
	*cluster
	gpu01, gpu02 *nfs4client.Client
	way          *way
}

func (s *story) signingIn(b browser) {
	b.open(s.way.URL)
	for _, wrong := range [][2]string{{"wrong", "refused the token"}, {"tök en", "not a token"}, {s.token(access.Mover), "mover"}} {
		b.until(`document.activeElement.id === "token"`)
		b.paste(wrong[0])
		b.shows("#sign-in .problem", wrong[1])
	}
	b.look("sign-in")
	b.paste(" " + s.token(access.ReadOnly) + " ")
	b.shows("#state .warn", "Nothing at risk, 1 warning")
	b.shows("#attention", "no backup yet", "mds backup")
	_, err := s.Backup(b.t.Context())
	s.must(err)
	b.until(`document.querySelector("footer").innerText.includes("backed up to archive")`) // with no help from the test

	run(b, chromedp.Reload())
	b.shows("#up", "4 of 4")
	b.follow("#sign-out", "")
	b.until(`document.activeElement.id === "token" && sessionStorage.length + localStorage.length + document.cookie.length === 0`)
	b.open(s.way.URL + "/#token=" + s.token(access.ReadOnly))
	b.shows("#state", "All data is safe")
	if address := run(b, chromedp.Location()); address != s.way.URL+"/#overview" {
		b.t.Errorf("the address is %s", address)
	}
	if s.way.sawOutsideAuthorization(s.token(access.ReadOnly)) {
		b.t.Error("the token was sent in a URL, or in another header")
	}
}

func (s *story) traffic(b browser) {
	s.mkdir(s.gpu01, "models")
	s.write(s.gpu01, "models/base.safetensors", 3*mib)
	s.read(s.gpu02, "models/base.safetensors")
	s.read(s.gpu01, "models/base.safetensors")
	laptop := s.mount("laptop", false)
	s.read(laptop, "models/base.safetensors")
	s.write(laptop, "models/config.json", 2048)

	b.follow("nav a", "Traffic")
	b.shows("#hosts tbody tr", "gpu01 3.0 MiB – – 3.0 MiB – –", "gpu02 – 3.0 MiB – – – –", "127.0.0.1 – – 3.0 MiB – – 2.0 KiB")
	b.shows("#chart-read", "Read 9.0 MiB")
	for _, way := range []string{"local", "remote", "mds"} {
		b.until(fmt.Sprintf(`document.querySelector("#chart-read rect.%s").getBoundingClientRect().height > 1`, way))
	}
	b.look("traffic")
	b.follow("#hosts a", "gpu02")
	b.shows("#traffic", "Traffic of gpu02")
	b.follow("#traffic a", "Day")
	b.shows("#traffic [aria-current]", "Day")
	b.shows("#traffic", "Traffic of gpu02", "Read 3.0 MiB", "Written 0 B")
	b.follow("#traffic summary", "As a table")
	b.refresh()
	b.shows("#traffic details tbody", "– – – –")
}

func (s *story) riskAndMoves(b browser) {
	b.follow("nav a", "Overview")
	b.shows("#at-risk.warn", "3.0 MiB")
	b.shows("#attention", "/ai/models/base.safetensors", "Nothing is being copied", "durability")

	s.stalled.Store(true)
	s.apply("{name: everything-is-safe, place_on: filer, within: 1s}")
	b.shows("#overdue.bad", "2 files")
	b.shows("#state .bad", "2 files are overdue")
	b.shows("#moves tbody", "/ai/models/base.safetensors gpu01 → filer 3.0 MiB")
	b.until(`[...document.querySelectorAll("#moves .amount")].some(e => /^[1-9]\d%$/.test(e.innerText))`)
	b.look("overdue")
	b.follow("#attention a", "base.safetensors")
	b.shows("#where", "at risk", "objectives not met", "gpu01 NVMe current")
	b.shows("#why", "everything-is-safe", "not met", "a copy to filer is queued or under way")
	b.look("explain")
	b.follow("nav a", "Moves")
	b.shows("#moves", "2 running", "config.json")
	b.shows("#movers tbody", "mds")
	b.look("moves")

	s.stalled.Store(false)
	b.shows("#moves", "Nothing is being moved")
	b.shows("#state .ok", "All data is safe")
	b.follow("nav a", "Volumes")
	b.shows("#tier-nas", "3.0 MiB on 1 volume", "free of 2.0 GiB")
	s.apply(protect)
}

// hostile has names, and how each must be shown.
var hostile = [][2]string{
	{`<img src=x onerror="alert(1)">`, `<img src=x onerror="alert(1)">`},
	{"invoice\u202egpj.exe", `invoice\u202egpj.exe`},
	{"two\nlines\t\x1b[31m\x7f", `two\nlines\t\x1b[31m\x7f`},
	{"caf\xe9 \"\\n\" \xed\xa0\x80\xc0\xaf \u200b\x01\U0001F4A9\U000E0041", `caf\xe9 "\n" \xed\xa0\x80\xc0\xaf \u200b\x01💩\U000e0041`},
	{`"quoted\x41"`, `"quoted\x41"`},
	{"a&path=b#c?d+e%41%ff`f`", "a&path=b#c?d+e%41%ff`f`"},
	{" padded\u00a0 ", `\x20padded\u00a0\x20`},
	{"שלום café 日本語", "שלום café 日本語"},
	{strings.Repeat("W", 255), strings.Repeat("W", 255)},
}

func (s *story) hostileNames(b browser) {
	const folder, shown = "<b>\xff", `<b>\xff`
	s.mkdir(s.gpu01, folder)
	s.stalled.Store(true)
	var names []string
	for i, name := range hostile {
		s.write(s.gpu01, folder+"/"+name[0], 100+i)
		names = append(names, name[1])
	}
	b.goTo("moves")
	b.shows("#moves tbody .name", append(names, "/ai/"+shown+"/")...)
	s.stalled.Store(false)
	s.awaitSafety()

	b.follow("nav a", "Files")
	b.follow("#entries a", "ai/")
	b.follow("#entries a", shown)
	b.shows("#entries tbody", names[0])
	if got := b.texts("#entries .name"); !slices.Equal(got, names) {
		b.t.Errorf("the names are shown as\n%q, want\n%q", got, names)
	}
	b.wantCount("main img, main b, #entries tr:nth-child(5) .escape", 0)
	b.follow("#explain", "Where and why")
	b.shows("#where", "in 9 files", "filer NAS 9 936 B", "safe")
	b.shows("#why", "9 of 9")
	b.look("files")
	b.follow("#explain", "Hide")
	for i, name := range names { // each link leads to its own file, which its size tells
		b.follow("#entries a", name)
		b.shows("#where .counts", fmt.Sprint(100+i, " B"), "safe")
		b.shows(".crumbs [aria-current]", name)
		eval[bool](b, "history.back(), true")
	}
	b.focus("#go-to", "")
	b.paste("/ai/<i>nothing\u202e")
	b.shows("#browser .problem", `<i>nothing\u202e`, "no such")
}

func (s *story) longFolder(b browser) {
	s.mkdir(s.gpu01, "many")
	for i := range 100 {
		s.must(s.gpu01.Symlink(b.t.Context(), "x", fmt.Sprintf("many/link-%03d", i)))
	}
	b.goTo("files?path=/ai/many/")
	b.shows("#entries tbody", "link-000", "link-049")
	b.wantCount("#entries tbody tr", 50)
	b.follow(".pager a", "Next")
	b.shows("#entries tbody", "link-099")
	b.shows(".pager [aria-disabled]", "Next")
	if got := b.texts("#entries .name"); len(got) != 50 || got[0] != "link-050" {
		b.t.Errorf("the second page has %q", got)
	}
}

func (s *story) looks(b browser) {
	b.goTo("overview")
	b.shows("#traffic", "gpu01")
	// The keyboard's place outlasts the figures around it.
	b.focus("header nav a", "Files")
	b.press("\t\t")
	s.write(s.gpu02, "models/more", 2*mib)
	b.shows("#stored", "5.0 MiB")
	b.until(`document.activeElement.innerText === "All 4 volumes"`)
	s.awaitSafety()
	b.shows("#state .ok", "All data is safe")
	b.look("overview")

	for theme, dark := range map[string]bool{"dark": true, "light": false} {
		b.useTheme(theme)
		b.until(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 === %v`, dark))
		if ratio := b.leastContrast(); ratio < 4.5 {
			b.t.Errorf("in %s, some text has a contrast of %.1f", theme, ratio)
		}
	}
	run(b, chromedp.EmulateViewport(400, 800))
	b.look("phone")
	run(b, chromedp.EmulateViewport(1280, 900))
	if *readme {
		s.poseForReadme(b)
	}
}

func (s *story) volumeDown(b browser) {
	s.disks["gpu01"].SetDown(true)
	b.shows("#state .bad", "Volume gpu01 is down")
	b.shows("#attention", "mds volume lost gpu01")
	b.wantCount("#at-risk.ok, #up.ok", 0)
	s.disks["gpu01"].SetDown(false)
	b.shows("#state .ok", "All data is safe")
}

func (s *story) silentGroup(b browser) {
	s.way.groups.Store(new(`[{"name": "main", "shares": ["ai"], "owner": "mds1"}, {"name": "east", "shares": ["team2"], "error": "it is gone"}]`))
	b.shows("#state .bad", "Group east is not answering")
	b.shows("#attention", "it is gone", "team2")
	b.shows("#at-risk", "≥ 0 B")
	b.wantCount("#at-risk.ok, #overdue.ok", 0)
	b.look("groups")
	s.way.groups.Store(nil)
	b.shows("#state .ok", "All data is safe")
}

// polling holds the page's requests back, and counts those for the status while its clock runs on by minutes.
func polling(b browser) {
	eval[bool](b, `window.kept = {fetch, now: Date.now}, window.asked = 0, window.ahead = 0,
		window.held = new Promise(release => kept.release = release),
		window.fetch = (url, options) => (asked += url === "v1/status", held.then(() => kept.fetch.call(window, url, options))),
		Date.now = () => kept.now() + ahead,
		Object.defineProperty(document, "hidden", {value: true, configurable: true}), true`)
	askedAfterMinutes := func() int {
		for range 3 {
			eval[int](b, "ahead += 60000")
			b.refresh()
		}
		return eval[int](b, "asked")
	}
	if n := askedAfterMinutes(); n != 0 {
		b.t.Errorf("a hidden tab asked %d times", n)
	}
	eval[bool](b, "delete document.hidden")
	b.until("asked > 0")
	if n := askedAfterMinutes(); n != 1 {
		b.t.Errorf("%d requests are waiting at once", n)
	}
	eval[bool](b, "window.fetch = kept.fetch, Date.now = kept.now, kept.release(), true")
	b.shows("#state .ok", "All data is safe")
}

func (b browser) wantNoGreen() {
	b.t.Helper()
	b.wantCount("#state .ok, .tile.ok", 0)
	if title := run(b, chromedp.Title()); strings.Contains(title, "safe") {
		b.t.Errorf("the title is %q", title)
	}
	b.until(`getComputedStyle(document.querySelector("main")).filter === "grayscale(1)"`)
}

func (s *story) hang(b browser) {
	// From here the page's clock runs fast, and nothing else tells it of the silence.
	s.way.hung.Store(true)
	eval[bool](b, "window.real = Date.now, window.skipped = 0, Date.now = () => real() + (skipped += 4000), true")
	b.until(`document.querySelector("#outage").innerText.includes("may no longer be true")`)
	b.shows("#state .bad", "The mds is not answering")
	b.wantNoGreen()
	eval[bool](b, "Date.now = window.real, true")
	s.way.hung.Store(false)
	b.shows("#state .ok", "All data is safe")
	b.wantCount("#outage *", 0)
}

func (s *story) revoked(b browser) {
	_, err := s.admin().RotateToken(b.t.Context(), access.ReadOnly, "0s")
	s.must(err)
	b.shows("#sign-in", "refused the token")
	b.wantCount(".tile, #state .ok", 0)
	b.open(s.url()) // from here on, with nothing in between
	b.until(`document.activeElement.id === "token"`)
	b.paste(s.token(access.ReadOnly))
	b.shows("#state .ok", "All data is safe")
}

func (s *story) stop(b browser) {
	s.must(s.Close())
	b.shows("#outage", "The mds is not answering", "may no longer be true")
	b.wantNoGreen()
	b.look("outage")
}

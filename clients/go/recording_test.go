package hushtally_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"log/slog"
	"math"
	"net/url"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"hushtally.example/hushtally"
)

type shell string

type loud struct{}

func (loud) String() string { panic("the app's method") }

type flag bool

type enum uint8

func (e enum) String() string { return []string{"Bash", "zsh"}[e] }

func TestGoodValuesOfAnyFittingTypeAreHeld(t *testing.T) {
	marks := strings.Repeat("\u0301", 40)
	for _, test := range []struct {
		metric      string
		value, want any
	}{
		{"shell", shell("zsh"), "zsh"},
		{"shell", new("zsh"), "zsh"},
		{"shell", enum(0), "bash"},
		{"crash", map[string]bool{"crashed": true}, map[string]any{"crashed": "yes"}},
		{"crash", map[string]any{"crashed": new(flag(false))}, map[string]any{"crashed": "no"}},
		{"shell", new(enum(1)), "zsh"},
		{"home", &url.URL{Scheme: "https", Host: "example.com"}, "https://example.com"},
		{"minutes", new(12), 12.0},
		{"minutes", enum(1), 1.0},
		{"crash", &map[any]any{"version": new("1.5")}, map[string]any{"version": "1.5"}},
		{"plugins", []any{"vim", shell("git"), enum(0)}, []string{"vim", "git", "Bash"}},
		{"plugins", []enum{1, 0}, []string{"zsh", "Bash"}},
		{"plugins", map[string]struct{}{"vim": {}, "git": {}}, []string{"git", "vim"}},
		{"plugins", map[shell]bool{"vim": false, "git": true}, []string{"git"}},
		{"home", "e" + marks + "\u0301", "\u00e9" + marks},
		{"home", strings.Repeat("\U0001F600", 3000), strings.Repeat("\U0001F600", 2048)},
		{"minutes", int8(12), 12.0},
		{"minutes", float32(0.5), 0.5},
		{"minutes", json.Number("7"), 7.0},
		{"minutes", uint64(math.MaxUint64), 360.0},
		{"minutes", math.Inf(1), 360.0},
		{"minutes", math.Inf(-1), 0.0},
		{"crash", map[string]shell{"version": "1.5"}, map[string]any{"version": "1.5"}},
		{"crash", map[shell]any{"crashed": "yes"}, map[string]any{"crashed": "yes"}},
		{"plugins", [3]shell{"vim", "git", "vim"}, []string{"vim", "git"}},
		{"plugins", []string(nil), []string{}},
	} {
		f := newFixture(t)
		telemetry := f.open()
		telemetry.Set(test.metric, test.value)
		if got, problems := telemetry.Pending()[test.metric].Value, f.takeProblems(); !reflect.DeepEqual(got, test.want) || problems != nil {
			t.Errorf("%#v is held as %#v, want %#v; problems: %v", test.value, got, test.want, problems)
		}
	}
}

func TestABadValueReplacesAGoodOneAndIsStillReported(t *testing.T) {
	var circle any
	circle = &circle
	good := map[string]any{"shell": "zsh", "home": "example.com", "minutes": 5, "plugins": []string{"git"}, "crash": map[string]string{"version": "1.5"}}
	for _, bad := range []any{
		nil, true, math.NaN(), 1i, json.Number("x"), "\xff", "\xed\xa0\x80", []byte("zsh"), circle,
		(*string)(nil), loud{}, map[int]string{1: "zsh"}, func() {}, make(chan int),
	} {
		f := newFixture(t)
		telemetry := f.open()
		for metric, value := range good {
			telemetry.Set(metric, value)
			telemetry.Set(metric, bad)
			if got, problems := telemetry.Pending()[metric].Value, f.takeProblems(); got != nil || len(problems) != 1 {
				t.Errorf("after a %T, %s holds %#v; problems: %v", bad, metric, got, problems)
			}
		}
		f.expectFlush(telemetry, metricCount, "unknown")
	}
}

func TestADurationIsRefusedSinceItHasNoUnit(t *testing.T) {
	f := newFixture(t)
	for _, value := range []any{time.Second, new(time.Second)} {
		f.open().Sample("minutes", value)
		if problems := f.takeProblems(); len(problems) != 1 || !strings.Contains(problems[0].Error(), "time.Duration") {
			t.Errorf("got the problems %v", problems)
		}
	}
}

func TestAManifestMayBeSavedWithAnyByteOrderMark(t *testing.T) {
	text := "\uFEFF" + strings.ReplaceAll(string(manifest), "zsh", "z\U0001F41A") + "\r\n"
	little, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text)))
	big, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(text)))
	for _, saved := range [][]byte{[]byte(text), little, big} {
		telemetry, err := hushtally.New(saved, "http://127.0.0.1", t.TempDir(), nil)
		telemetry.Enable()
		telemetry.Set("shell", "z\U0001F41A")
		if held := telemetry.Pending()["shell"].Value; held != "z\U0001F41A" {
			t.Errorf("holds %v: %v", held, err)
		}
	}
}

func TestMistakesAreToldWithoutTheirValues(t *testing.T) {
	f, log := newFixture(t), new(bytes.Buffer)
	telemetry := f.open(func(o *hushtally.Options) { o.Logger = slog.New(slog.NewTextHandler(log, nil)) })
	telemetry.Set("private", "shell")
	telemetry.Set("shell", "private")
	telemetry.Set("crash", map[string]string{"private": "private"})
	telemetry.Add("plugins", "private|item")
	telemetry.Add("plugins", "private\xff")
	telemetry.Add("shell", "private")
	telemetry.Sample("minutes", "private")
	telemetry.Segment("shell", "private")
	telemetry.Segment("crash", "private\xff")
	problems := f.takeProblems()
	if len(problems) != 9 || strings.Count(log.String(), "level=WARN") != 9 || strings.Contains(log.String(), "private") {
		t.Errorf("problems: %v\nlog:\n%s", problems, log)
	}
}

func TestNothingIsLoggedWithoutALogger(t *testing.T) {
	log, before := new(bytes.Buffer), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	defer slog.SetDefault(before)
	newFixture(t).open().Set("shell", 1)
	if log.Len() > 0 {
		t.Errorf("the default logger got %s", log)
	}
}

func TestStrictFindsMistakesBeforeConsentAndMayPanic(t *testing.T) {
	telemetry, err := hushtally.New(manifest, "http://127.0.0.1", t.TempDir(), &hushtally.Options{Strict: func(err error) { panic(err) }})
	must(err)
	telemetry.Set("shell", "zsh")
	defer func() {
		if problem, _ := recover().(error); problem == nil || !strings.Contains(problem.Error(), "shell was given a bad value") {
			t.Errorf("got the problem %v", problem)
		}
	}()
	telemetry.Set("shell", 1)
}

func TestSampleKeepsEachValueEquallyOften(t *testing.T) {
	f := newFixture(t)
	telemetry, kept := f.open(), map[any]int{}
	for range 300 {
		telemetry.Set("minutes", 1)
		telemetry.Sample("minutes", 2)
		telemetry.Sample("minutes", 3)
		kept[telemetry.Pending()["minutes"].Value]++
	}
	// Six standard deviations: this fails by chance less than once in a million runs.
	for _, value := range []float64{1, 2, 3} {
		if kept[value] < 51 || kept[value] > 149 {
			t.Fatalf("kept %v", kept)
		}
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	const url = "https://example.org/v1/reports"
	with := func(keys string) []byte { return manifestOf(map[string]string{"m": keys}) }
	folder := filepath.Join(t.TempDir(), "telemetry")
	for _, test := range []struct {
		manifest          []byte
		url, folder, want string
	}{
		{nil, url, folder, "hushtally manifest"},
		{[]byte("\"\xe9\""), url, folder, "not UTF-8"},
		{manifestOf(nil), url, folder, "no metrics"},
		{bytes.ReplaceAll(manifest, []byte("lateness"), []byte("late")), url, folder, "in crash, lateness is not present"},
		{with(`{"values": ["a", "b"], "window": 0}`), url, folder, "window is not from 1"},
		{with(`{"values": ["a", "b"], "identifies_device": null}`), url, folder, "identifies_device is not true or false"},
		{with(`{"values": []}`), url, folder, "values is not a list with entries"},
		{with(`{"kind": "text"}`), url, folder, "kind is not one"},
		{with(`{"kind": "number", "range": [0, 1], "default": "none"}`), url, folder, "default is not a number"},
		{manifest, "example.org", folder, "https://HOST/v1/reports"},
		{manifest, "https://user:password@example.org", folder, "https://HOST/v1/reports"},
		{manifest, "https://example.org:70000", folder, "https://HOST/v1/reports"},
		{manifest, url, "", "path is empty"},
	} {
		if _, err := hushtally.New(test.manifest, test.url, test.folder, nil); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got the error %v, want %q", err, test.want)
		}
	}
}

func TestNoPanicReachesTheApp(t *testing.T) {
	f := newFixture(t)
	broken := f.open(func(o *hushtally.Options) {
		o.Strict, o.Logger = nil, slog.New(slog.NewTextHandler(writerFunc(func() { panic("the app's logger") }), nil))
		o.Clock = func() time.Time { panic("the app's clock") }
	})
	// New returns nil with its error, and an app may go on without telemetry.
	for _, telemetry := range []*hushtally.Telemetry{broken, nil, {}} {
		telemetry.Enable()
		telemetry.Segment("crash", "a")
		telemetry.Set("shell", 1)
		telemetry.Add("plugins", "git")
		telemetry.Sample("minutes", 1)
		telemetry.Count("minutes", 1)
		telemetry.Recorded("minutes")
		telemetry.Pending()
		telemetry.FlushInBackground()
		f.expectFlush(telemetry, 0, "")
		telemetry.Disable()
		telemetry.Close()
		telemetry.Notice()
		if telemetry.Enabled() || telemetry.Consent() != hushtally.Declined {
			t.Error("it is still enabled")
		}
	}
	f.expectFlush(f.open(), metricCount, "unknown") // No lock was left taken.
}

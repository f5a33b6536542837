package hushtally_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

const day = 86400

// manifest has so large an epsilon that a report shows its value.
var manifest = manifestOf(map[string]string{
	"shell": `{"values": ["unknown", "bash", "zsh"], "default": "unknown"}`,
	"crash": `{"kind": "table", "default": {"version": "other", "crashed": "no"}, "segments": ["a", "b"], "other_segment": "b",
		"fields": [{"name": "version", "values": ["other", "1.5"]}, {"name": "crashed", "values": ["no", "yes"]}]}`,
	"home": `{"kind": "text", "mechanism": "local_hashing", "default": "",
		"parameters": {"local_epsilon": 100, "cohorts": 1, "buckets": 1024}}`,
	"plugins": `{"kind": "set", "mechanism": "set_hashing",
		"parameters": {"local_epsilon": 1, "cohorts": 1, "buckets": 8, "max_items": 2}}`,
	"minutes": `{"kind": "number", "mechanism": "one_bit_mean", "range": [0, 360], "default": 0,
		"parameters": {"local_epsilon": 100, "maximum": 360, "steps": 1, "gamma": 0}}`,
})

const metricCount = 5

// manifestOf fills in the keys that each metric's JSON leaves out.
func manifestOf(metrics map[string]string) []byte {
	entries := map[string]map[string]any{}
	for name, own := range metrics {
		var entry, changes map[string]any
		must(json.Unmarshal([]byte(`{"mechanism": "randomized_response", "fingerprint": 7, "start": 0,
			"window": 86400, "lateness": 3600, "end": null, "epsilon": 100, "lifetime_epsilon": null,
			"identifies_device": false, "segments": [], "other_segment": null, "kind": "choice", "values": [],
			"fields": [], "range": null, "default": null, "optional": false, "parameters": {"local_epsilon": 100}}`), &entry))
		must(json.Unmarshal([]byte(own), &changes))
		maps.Copy(entry, changes)
		entries[name] = entry
	}
	text, err := json.Marshal(map[string]any{"format_version": 1, "metrics": entries})
	must(err)
	return text
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func contentOf(folder, name string) []byte {
	content, err := os.ReadFile(filepath.Join(folder, name))
	must(err)
	return content
}

func TestMain(m *testing.M) {
	for _, name := range []string{"DO_NOT_TRACK", "HUSHTALLY_DEBUG", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"} {
		os.Unsetenv(name)
	}
	m.Run()
}

// fixture is a device's folder and clock, and a collector on loopback.
type fixture struct {
	*testing.T
	url, folder string
	now         atomic.Int64
	mutex       sync.Mutex
	batches     map[string]bool
	problems    []error
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, folder: t.TempDir(), batches: map[string]bool{}}
	f.now.Store(20_000 * day)
	server := httptest.NewServer(f)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fixture) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.batches[string(body)] = true
	}
	io.WriteString(w, `{"ended": {}}`)
}

// beginPeriods lets a new device agree and flush on the day before, which uses no network.
func (f *fixture) beginPeriods() {
	yesterday := func() time.Time { return time.Unix(f.now.Load()-day, 0) }
	telemetry, err := hushtally.New(manifest, f.url, f.folder, &hushtally.Options{Clock: yesterday})
	must(err)
	if telemetry.Consent() != hushtally.Given {
		telemetry.Enable()
		telemetry.Flush(f.Context())
	}
}

// open returns an enabled, strict Telemetry whose periods have begun. Its problems go to takeProblems.
func (f *fixture) open(changes ...func(*hushtally.Options)) *hushtally.Telemetry {
	f.beginPeriods()
	options := &hushtally.Options{
		MaxWait: time.Hour,
		Clock:   func() time.Time { return time.Unix(f.now.Load(), 0) },
		Strict: func(problem error) {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			f.problems = append(f.problems, problem)
		},
	}
	for _, change := range changes {
		change(options)
	}
	telemetry, err := hushtally.New(manifest, f.url, f.folder, options)
	must(err)
	f.Cleanup(telemetry.Close)
	telemetry.Enable()
	return telemetry
}

func (f *fixture) takeProblems() (problems []error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	problems, f.problems = f.problems, nil
	return problems
}

// shells returns the value of each distinct report of the metric shell that has arrived.
func (f *fixture) shells() string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	var sent []string
	for batch := range f.batches {
		if _, rest, found := bytes.Cut([]byte(batch), []byte("\x0a\x05shell\x10")); found {
			_, timeSize := binary.Uvarint(rest)
			index := byte(0)
			if rest[timeSize] == 4<<3 {
				index = rest[timeSize+1]
			}
			sent = append(sent, []string{"unknown", "bash", "zsh"}[index])
		}
	}
	return strings.Join(sent, " ")
}

func (f *fixture) expectFlush(telemetry *hushtally.Telemetry, delivered int, shells string) {
	f.Helper()
	if got := telemetry.Flush(f.Context()); got != delivered || f.shells() != shells {
		f.Fatalf("delivered %d and has sent %q, want %d and %q", got, f.shells(), delivered, shells)
	}
}

// runUntilSent runs an app more than once only on a busy machine, where Close may cut a flush short.
func (f *fixture) runUntilSent(shells string, app func()) {
	f.Helper()
	for range 10 {
		if app(); f.shells() == shells {
			return
		}
		f.now.Add(600)
	}
	f.Fatalf("has sent %q, want %q", f.shells(), shells)
}

// silentCollector accepts connections and never answers.
func silentCollector(t *testing.T) (url string, accepted <-chan net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	t.Cleanup(func() { listener.Close() })
	connections := make(chan net.Conn, 16)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			connections <- connection
		}
	}()
	return "http://" + listener.Addr().String(), connections
}

// writerFunc is called for each write.
type writerFunc func()

func (w writerFunc) Write(text []byte) (int, error) {
	w()
	return len(text), nil
}

package hushtally_test

import (
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

// debugOutput returns what an enabled app prints under HUSHTALLY_DEBUG, from its start to its exit.
func debugOutput(t *testing.T, url string, app func(*hushtally.Telemetry)) string {
	t.Setenv("HUSHTALLY_DEBUG", "1")
	folder, before := t.TempDir(), os.Stderr
	file, err := os.Create(filepath.Join(folder, "stderr"))
	must(err)
	defer file.Close()
	os.Stderr = file
	defer func() { os.Stderr = before }()

	telemetry, err := hushtally.New(manifest, url, folder, nil)
	must(err)
	telemetry.Enable()
	app(telemetry)
	telemetry.Close()
	return string(contentOf(folder, "stderr"))
}

func TestDebugQuotesGoValuesAsText(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for _, test := range []struct {
		value any
		want  string
	}{
		{time.Second, `"1s"`}, {math.NaN(), "?"}, {[]byte("1"), "?"}, {loud{}, "?"}, {cycle, "?"}, {nil, "null"},
		{"<\x1b[2J\x7f\n\xff\U0001F600", `"<\u001b[2J\u007f\n\ufffd\ud83d\ude00"`},
		{strings.Repeat("a", 300), `"` + strings.Repeat("a", 199) + "..."},
	} {
		output := debugOutput(t, "http://127.0.0.1", func(telemetry *hushtally.Telemetry) { telemetry.Set("minutes", test.value) })
		if want := "\nhushtally: minutes: bad value " + test.want + "; give a number\n"; !strings.HasSuffix(output, want) {
			t.Errorf("printed %s, want %s", output, want)
		}
	}
}

func TestCloseWaitsForTheCheckAndNoSecretIsPrinted(t *testing.T) {
	slow := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(hushtally.DefaultMaxWait + 200*time.Millisecond)
		io.WriteString(w, `{"server": "collector", "time": 0, "metrics": {"shell": "accepted", "home": "secret"}}`)
	}))
	defer slow.Close()
	garbled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.ReadAll(r.Body)
		connection, _, err := http.NewResponseController(w).Hijack()
		must(err)
		defer connection.Close()
		io.WriteString(connection, "secret\r\n\r\n")
	}))
	defer garbled.Close()
	untrusted := httptest.NewUnstartedServer(http.NotFoundHandler())
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	for url, want := range map[string]string{
		slow.URL:      "shell: the server accepts it",
		garbled.URL:   "cannot reach " + garbled.URL + "/v1/check (",
		untrusted.URL: "no TLS with " + untrusted.URL + "/v1/check (",
		strings.Replace(garbled.URL, "http", "https", 1): "no TLS with",
	} {
		output := debugOutput(t, url+"?token=secret", (*hushtally.Telemetry).FlushInBackground)
		if !strings.Contains(output, want) || strings.Contains(output, "secret") {
			t.Errorf("printed %s, want %s", output, want)
		}
	}
}

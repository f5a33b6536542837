package hushtally_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

func TestGoroutinesLoseNoValue(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	var group sync.WaitGroup
	for worker := range 16 {
		group.Go(func() {
			for item := range 10 {
				telemetry.Add("plugins", fmt.Sprint(worker, "-", item))
				telemetry.Segment("crash", "a")
				telemetry.Sample("minutes", item)
				telemetry.Pending()
			}
		})
	}
	group.Wait()
	telemetry.Close()
	if items, _ := f.open().Pending()["plugins"].Value.([]string); len(items) != 160 {
		t.Errorf("%d of 160 items were saved", len(items))
	}
}

func TestWhatGoroutinesRecordDuringAFlushWaitsForTheNextPeriod(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open(func(o *hushtally.Options) { o.Strict = nil })
	telemetry.Set("shell", "zsh")
	f.mutex.Lock() // The collector cannot answer a post, so the flush outlasts the calls below.
	telemetry.FlushInBackground()
	var group sync.WaitGroup
	for worker := range 8 {
		group.Go(func() {
			telemetry.Set("shell", "bash")
			telemetry.Add("plugins", fmt.Sprint(worker))
		})
	}
	group.Go(func() { telemetry.Pending() })
	group.Wait()
	f.mutex.Unlock()
	f.expectFlush(telemetry, 0, "zsh")
	held := telemetry.Pending()
	if items, _ := held["plugins"].Value.([]string); len(items) != 8 || held["shell"].Value != "bash" {
		t.Errorf("holds %v", held)
	}
}

func TestRivalFlushesSendOneReportForEachMetric(t *testing.T) {
	f := newFixture(t)
	rivals := []*hushtally.Telemetry{f.open(), f.open(), f.open()}
	rivals[0].Set("shell", "zsh")
	var group sync.WaitGroup
	for worker := range 12 {
		group.Go(func() {
			telemetry := rivals[worker%len(rivals)]
			telemetry.FlushInBackground()
			telemetry.Add("plugins", "git")
			telemetry.Flush(t.Context())
		})
	}
	group.Wait()
	if f.shells() != "zsh" {
		t.Errorf("sent %q", f.shells())
	}
}

func TestConsentMayChangeDuringOtherCalls(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	var group sync.WaitGroup
	for _, call := range []func(){
		func() { telemetry.Disable() }, telemetry.FlushInBackground, func() { telemetry.Enable() },
		func() { telemetry.Set("shell", "zsh") }, func() { telemetry.Segment("crash", "a") },
	} {
		group.Go(func() {
			for range 20 {
				call()
			}
		})
	}
	group.Wait()
	telemetry.Disable()
	telemetry.Enable()
	if held := telemetry.Pending()["shell"].Value; held != nil || len(f.shells()) > len("unknown") {
		t.Errorf("holds %v, and sent %q", held, f.shells())
	}
}

func TestCloseLetsABackgroundFlushDeliver(t *testing.T) {
	f := newFixture(t)
	var telemetry *hushtally.Telemetry
	f.runUntilSent("bash", func() {
		telemetry = f.open()
		telemetry.Set("shell", "bash")
		telemetry.FlushInBackground()
		telemetry.Close()
	})
	f.now.Add(day)
	f.expectFlush(telemetry, 0, "bash")
}

func TestACancelledContextUsesNothingUp(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	telemetry.Set("shell", "zsh")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if delivered := telemetry.Flush(ctx); delivered != 0 || f.shells() != "" {
		t.Fatalf("delivered %d", delivered)
	}
	f.expectFlush(telemetry, metricCount, "zsh")
}

func TestCancellingHangsUpAndLeavesTheValues(t *testing.T) {
	f := newFixture(t)
	healthy := f.open()
	url, accepted := silentCollector(t)
	f.url = url
	telemetry := f.open()
	telemetry.Set("shell", "zsh")
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	group.Go(func() { telemetry.Flush(ctx) })
	connection := <-accepted
	cancel()
	expectHangUp(t, connection)
	group.Wait()
	telemetry.Close()
	f.expectFlush(healthy, metricCount, "zsh")
}

func TestFlushLeavesASilentCollectorToTheBackgroundUntilClose(t *testing.T) {
	f := newFixture(t)
	url, accepted := silentCollector(t)
	f.url = url
	telemetry := f.open(func(o *hushtally.Options) { o.MaxWait = 20 * time.Millisecond })
	f.expectFlush(telemetry, 0, "")
	io.WriteString(awaitRequest(<-accepted), "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
	post := awaitRequest(<-accepted) // So the flush has gone on.
	f.expectFlush(telemetry, 0, "")
	telemetry.Close()
	expectHangUp(t, post)
	if len(accepted) > 0 {
		t.Error("a second flush ran beside the first")
	}
}

func TestAnUntrustedCertificateUsesNothingUp(t *testing.T) {
	f := newFixture(t)
	healthy := f.open()
	var requests atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	f.url = server.URL
	telemetry := f.open()
	telemetry.Set("shell", "zsh")
	f.expectFlush(telemetry, 0, "")
	if held := telemetry.Pending()["shell"].Value; held != "zsh" || requests.Load() > 0 {
		t.Fatalf("holds %v after %d requests", held, requests.Load())
	}
	f.now.Add(60)
	f.expectFlush(healthy, metricCount, "zsh")
}

func TestAnUnusableProxyIsNotBypassed(t *testing.T) {
	for _, proxy := range []string{"http://127.0.0.1:port", "socks4://127.0.0.1:1"} {
		f := newFixture(t)
		t.Setenv("ALL_PROXY", proxy)
		f.expectFlush(f.open(), 0, "")
	}
}

func TestALoggerMayRecord(t *testing.T) {
	f := newFixture(t)
	var telemetry *hushtally.Telemetry
	record := writerFunc(func() { telemetry.Add("plugins", "logged") })
	telemetry = f.open(func(o *hushtally.Options) { o.Logger = slog.New(slog.NewTextHandler(record, nil)) })
	must(os.Remove(filepath.Join(f.folder, "hushtally-state.json"))) // This is found under the lock.
	f.expectFlush(telemetry, 0, "")
	if held, problems := telemetry.Pending()["plugins"].Value, f.takeProblems(); held == nil || problems != nil {
		t.Errorf("holds %v; problems: %v", held, problems)
	}
}

func TestALoggerMayRecordWhileNothingCanBeSaved(t *testing.T) {
	f := newFixture(t)
	var telemetry *hushtally.Telemetry
	record := writerFunc(func() { telemetry.Add("plugins", "logged") })
	telemetry = f.open(func(o *hushtally.Options) { o.Logger = slog.New(slog.NewTextHandler(record, nil)) })
	must(os.Mkdir(filepath.Join(f.folder, "hushtally-values.json.new"), 0o700))
	telemetry.Set("shell", "zsh")
	if held := telemetry.Pending(); held["shell"].Value != "zsh" || held["plugins"].Value == nil {
		t.Errorf("holds %v", held)
	}
}

func awaitRequest(connection net.Conn) net.Conn {
	connection.Read(make([]byte, 1))
	return connection
}

// expectHangUp waits for less time than a request takes to time out by itself.
func expectHangUp(t *testing.T, connection net.Conn) {
	t.Helper()
	defer connection.Close()
	connection.SetDeadline(time.Now().Add(8 * time.Second))
	if _, err := io.Copy(io.Discard, connection); err != nil {
		t.Errorf("the client did not hang up: %v", err)
	}
}

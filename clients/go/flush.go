package hushtally

import (
	"context"
	"time"

	"hushtally.example/hushtally/internal/delivery"
)

// stoppingTime is how long Close waits for a flush that it has cancelled.
const stoppingTime = 50 * time.Millisecond

// Flush sends what is due, and returns the number of reports delivered. Call it on a schedule, and
// never because of an event that is measured. What is recorded after the call belongs to the next period.
//
// If the network is silent for [Options.MaxWait], it returns, and the work goes on in the background.
// The work stops when ctx is done. Nothing is lost by that: a later flush takes it up.
func (t *Telemetry) Flush(ctx context.Context) (delivered int) {
	t.harmlessly(func() error {
		if ctx.Err() != nil || !t.beginFlush() {
			return nil
		}
		defer t.awaitCheck(ctx)
		for t.store.Enabled() && ctx.Err() == nil {
			attempt, isNew := t.start(ctx)
			if attempt == nil {
				break
			}
			hasEnded := attempt.Wait(ctx, t.options.MaxWait)
			if isNew {
				delivered = attempt.Delivered()
			}
			if isNew || !hasEnded {
				break
			}
		}
		return nil
	})
	return delivered
}

// FlushInBackground starts a flush and returns at once. Go does not wait for it at exit, so defer
// [Telemetry.Close].
func (t *Telemetry) FlushInBackground() {
	t.harmlessly(func() error {
		if t.beginFlush() {
			t.start(context.Background())
		}
		return nil
	})
}

// Close waits for a running flush for at most [DefaultMaxWait], and then stops it. It also tries once
// more to save values that wait in memory. Later flushes do nothing. Call it before the app exits;
// [os.Exit] runs no deferred calls. Under HUSHTALLY_DEBUG, it also waits for the check of the server.
func (t *Telemetry) Close() {
	t.harmlessly(func() error {
		t.mutex.Lock()
		attempt := t.attempt
		t.isClosed = true
		t.mutex.Unlock()
		defer t.awaitCheck(context.Background())
		if attempt != nil {
			// Silence that a Flush has waited through counts, so the two waits do not add up.
			waitFor(attempt, DefaultMaxWait, DefaultMaxWait)
			attempt.Cancel()
			waitFor(attempt, stoppingTime, time.Hour)
		}
		return t.store.Close()
	})
}

// beginFlush reports whether to go on.
func (t *Telemetry) beginFlush() bool {
	if t.isForTests() {
		return false
	}
	if !t.device.Enabled() {
		t.device.SayOff()
		return false
	}
	t.startCheck()
	return true
}

func waitFor(attempt *delivery.Attempt, limit, maxSilence time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	attempt.Wait(ctx, maxSilence)
}

// start returns the attempt that is running, or else a new one. After Close it returns nil.
func (t *Telemetry) start(ctx context.Context) (attempt *delivery.Attempt, isNew bool) {
	now := t.device.Now()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.isClosed {
		return nil, false
	}
	if isNew = t.attempt == nil || t.attempt.HasEnded(); isNew {
		outbox := t.device.BeginFlush(now)
		t.attempt = delivery.Start(ctx, func(ctx context.Context, attempt *delivery.Attempt) {
			defer outbox.EndFlush()
			t.harmlessly(func() error { return attempt.Deliver(ctx, outbox, t.address) })
		})
	}
	return t.attempt, isNew
}

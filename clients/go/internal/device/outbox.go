package device

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/envelope"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/randomizers"
	"hushtally.example/hushtally/internal/wire"
)

const (
	fullBatchBytes    = 16 << 10
	longestBackoff    = 3600
	longestRetryAfter = 86400
)

// Outbox makes at most one report for each metric and window, and counts it before it can leave.
// Each method is one step under the lock.
type Outbox struct {
	*Device
	beganAt float64
}

// BeginFlush ends the periods that this flush will report. Only one flush of a Device may run at a time.
func (d *Device) BeginFlush(now float64) Outbox {
	d.setLate(late{})
	return Outbox{d, now}
}

// EndFlush must follow the last step.
func (o Outbox) EndFlush() { o.setLate(nil) }

func (o Outbox) step(ctx context.Context, work func(*step) error) error {
	return o.whileEnabled(ctx, usualPatience, func(s *step) error {
		s.beganAt = o.beganAt
		if err := s.loadConsent(); err != nil {
			return err
		}
		if err := s.load(); err != nil {
			return err
		}
		return work(s)
	})
}

// Begin reports whether to use the network now. The attempt counts as failed until it succeeds.
func (o Outbox) Begin(ctx context.Context) (proceed bool, err error) {
	err = o.step(ctx, func(s *step) error {
		for _, metric := range s.Metrics {
			if _, hasSegment := s.state.sentSegment(metric); !hasSegment {
				s.log(slog.LevelWarn, metric.Name+" is not sent, because it lacks a listed segment")
			}
			if s.Debug != nil {
				s.sayOutlook(metric)
			}
		}
		if err := s.tidy(); err != nil {
			return err
		}
		if s.state.failedAt <= s.now && s.now < s.state.retryAt {
			s.say(debug.BackingOff, debug.Time(s.state.retryAt))
			return nil
		}
		if proceed = s.shouldAsk() || s.hasWork(); !proceed {
			return nil
		}
		// An app that exits in mid-attempt records no failure, and must still back off.
		s.backOff(0)
		s.state.failures++
		return s.saveState()
	})
	return proceed, err
}

// ShouldAsk reports whether to ask which metrics have ended.
func (o Outbox) ShouldAsk(ctx context.Context) (shouldAsk bool, err error) {
	err = o.step(ctx, func(s *step) error {
		shouldAsk = s.shouldAsk()
		return nil
	})
	return shouldAsk, err
}

// ClaimQuestion uses up this window's question. It returns false if another process was first.
func (o Outbox) ClaimQuestion(ctx context.Context) (isClaimed bool, err error) {
	err = o.step(ctx, func(s *step) error {
		if isClaimed = s.shouldAsk(); !isClaimed {
			return nil
		}
		s.state.askedAt, s.state.isAnswered = new(int64(s.now)), false
		return s.saveState()
	})
	return isClaimed, err
}

// NoteEnded replaces the previous answer.
func (o Outbox) NoteEnded(ctx context.Context, ended map[string][]int64) error {
	return o.step(ctx, func(s *step) error {
		before := s.state.ended
		s.state.ended, s.state.isAnswered = map[string][]int64{}, true
		for _, metric := range s.Metrics {
			if fingerprint := int64(metric.Fingerprint); slices.Contains(ended[metric.Name], fingerprint) {
				s.state.ended[metric.Name] = []int64{fingerprint}
			} else if _, hadEnded := before[metric.Name]; hadEnded && !metric.Lasting {
				// It comes back with a new period, and so is missing from this window's batch.
				s.state.apartUntil = max(s.state.apartUntil, metric.WindowAt(s.now)+metric.Window)
			}
		}
		if err := s.saveState(); err != nil {
			return err
		}
		return s.tidy()
	})
}

// HasWork reports whether a batch is queued or a report is due.
func (o Outbox) HasWork(ctx context.Context) (hasWork bool, err error) {
	err = o.step(ctx, func(s *step) error {
		hasWork = s.hasWork()
		return nil
	})
	return hasWork, err
}

// NextBatch returns a batch to retry, or else a new one, or nil. Call it only once connected.
func (o Outbox) NextBatch(ctx context.Context) (batch *Batch, err error) {
	err = o.step(ctx, func(s *step) error {
		if s.queued() == nil {
			if err := s.queueNewBatch(); err != nil {
				return err
			}
		}
		batch = s.queued()
		return nil
	})
	return batch, err
}

// Remove takes the batch off the queue. It returns false if another process has done so already.
func (o Outbox) Remove(ctx context.Context, batch *Batch) (isRemoved bool, err error) {
	err = o.step(ctx, func(s *step) error {
		count := len(s.state.queue)
		s.state.queue = slices.DeleteFunc(s.state.queue, func(each Batch) bool { return bytes.Equal(each.Body, batch.Body) })
		s.state.failures, s.state.retryAt, isRemoved = 0, 0, len(s.state.queue) < count
		return s.saveState()
	})
	return isRemoved && err == nil, err
}

// Succeed ends an attempt, and the backoff.
func (o Outbox) Succeed(ctx context.Context) error {
	return o.step(ctx, func(s *step) error {
		if s.state.failures == 0 {
			return nil
		}
		s.state.failures, s.state.retryAt = 0, 0
		return s.saveState()
	})
}

// Fail ends an attempt. The next waits for the backoff, and for retryAfter seconds.
func (o Outbox) Fail(ctx context.Context, retryAfter float64) error {
	return o.step(ctx, func(s *step) error {
		s.state.failures = max(s.state.failures, 1)
		s.backOff(retryAfter)
		return s.saveState()
	})
}

// isDue reports whether the metric owes this window a report, unless the server has ended it.
func (s *step) isDue(metric *manifest.Metric) bool {
	return s.isLive(metric) && s.isInTime(metric) && (metric.Lasting || s.state.periods[metric.Name]) &&
		!s.state.hasUsed(metric, metric.WindowAt(s.now)) && s.isAnswerable(metric) && s.hasValue(metric)
}

func (s *step) isSendable(metric *manifest.Metric) bool {
	return s.isDue(metric) && !s.state.isEnded(metric)
}

// queued returns the oldest batch that was made for the manifest's route, if the person agrees to that route.
func (s *step) queued() *Batch {
	at := slices.IndexFunc(s.state.queue, func(each Batch) bool { return each.route == s.Route() })
	if at < 0 || !s.agreed.HasRouteOf(s.asked) {
		return nil
	}
	return &s.state.queue[at]
}

func (s *step) hasWork() bool {
	return s.queued() != nil || slices.ContainsFunc(s.Metrics, s.isSendable)
}

func (s *step) shouldAsk() bool {
	windowAt := s.shortest().WindowAt
	hasAsked := s.state.askedAt != nil && windowAt(float64(*s.state.askedAt)) == windowAt(s.now)
	mayComeBack := func(metric *manifest.Metric) bool { return s.isLive(metric) && s.state.isEnded(metric) }
	return !hasAsked && (slices.ContainsFunc(s.Metrics, s.isDue) || slices.ContainsFunc(s.Metrics, mayComeBack))
}

func (s *step) shortest() *manifest.Metric {
	return slices.MinFunc(s.Metrics, func(a, b *manifest.Metric) int { return cmp.Compare(a.Window, b.Window) })
}

func (s *step) queueNewBatch() error {
	if err := s.tidy(); err != nil { // Another process may have changed the files.
		return err
	}
	if err := s.loadHeld(); err != nil {
		return err
	}
	before := maps.Clone(s.held)
	batch := Batch{Fingerprints: map[string]int64{}, route: s.Route()}
	if s.Relay == nil {
		s.fillBatch(&batch)
	} else if err := s.fillPost(&batch); err != nil {
		return err
	}
	// The values go first: a crash in between loses a value, but never reports it twice.
	if err := s.keepHeld(); err != nil || len(batch.Fingerprints) == 0 {
		return err
	}
	s.state.queue = append(s.state.queue, batch)
	err := s.saveState()
	if err != nil && s.loadState() == nil && s.queued() == nil {
		before.save(s.Folder, folder.Quick) // If this fails too, the defaults are reported.
	}
	return err
}

func (s *step) fillBatch(batch *Batch) {
	reports, size := [][]byte{}, 0
	// An old answer may be this device's alone, and the gaps in a batch would then mark it.
	allGoAlone := s.SeparateMetrics || len(s.state.ended) > 0 && !s.state.isAnswered || s.now < float64(s.state.apartUntil)
	for _, metric := range s.Metrics {
		// Remembered noise is an identifier, and would link the other reports over time.
		goesAlone := allGoAlone || metric.IsLinkable()
		if !s.isSendable(metric) || goesAlone && len(reports) > 0 {
			continue
		}
		window := metric.WindowAt(s.now)
		segment, _ := s.state.sentSegment(metric)
		payload := randomizers.Randomize(metric, s.ofPeriod(metric).Value, s.state.secret)
		report := wire.Report{Metric: metric.Name, Fingerprint: metric.Fingerprint, Time: window, Segment: segment, Payload: payload}.Bytes()
		reports, size = append(reports, report), size+len(report)
		s.count(metric, batch)
		if goesAlone || size >= fullBatchBytes {
			break
		}
	}
	batch.Body = wire.Batch(reports, coins.Fresh.Bytes(16))
}

// fillPost takes every metric that is due, since the relay parts them. It counts none until all are sealed.
func (s *step) fillPost(post *Batch) error {
	var parts []wire.Part
	for _, metric := range s.Metrics {
		if !s.isSendable(metric) {
			continue
		}
		window := metric.WindowAt(s.now)
		cells := randomizers.Cells(metric, s.ofPeriod(metric).Value, s.state.secret)
		sealed, err := envelope.Seal(cells, s.Relay.Key, metric.Name, metric.Fingerprint, window)
		if err != nil {
			return err
		}
		segment, _ := s.state.sentSegment(metric)
		parts = append(parts, wire.Part{
			Metric: metric.Name, Fingerprint: metric.Fingerprint, Window: window,
			Cells: metric.Cells, Sigma: metric.Sigma, Segment: segment, Envelopes: sealed,
		})
	}
	for _, part := range parts {
		s.count(s.Metrics.Find(part.Metric), post)
	}
	post.Body = wire.Post(s.Relay.Key.Bytes(), parts)
	return nil
}

// count uses up the metric's window and period, for its report in this batch.
func (s *step) count(metric *manifest.Metric, batch *Batch) {
	window := metric.WindowAt(s.now)
	s.state.use(metric.Name, window)
	if !metric.Lasting {
		s.beginPeriod(metric)
	}
	batch.Fingerprints[metric.Name] = int64(metric.Fingerprint)
	batch.expires = max(batch.expires, window+metric.Window+metric.Lateness)
}

func (s *step) backOff(retryAfter float64) {
	wait := 0.0
	if s.state.failures > 0 {
		longest := min(int64(1)<<min(s.state.failures-1, 30), longestBackoff, s.shortest().Window)
		wait = float64(longest) * (1 + coins.Fresh.Uniform()) / 2
	}
	s.state.failedAt, s.state.retryAt = s.now, s.now+wait+min(retryAfter, longestRetryAfter)
}

// Package device keeps a device's consent, values and counts behind one lock, and decides what is
// sent and when. It does no network work.
package device

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/values"
)

// How long each kind of call waits for the lock.
const (
	usualPatience     = 2 * time.Second
	recordingPatience = 250 * time.Millisecond
	closingPatience   = 100 * time.Millisecond
)

const mostUnsaved = 1000

// ErrNotEnabled means that the person has not agreed, or has withdrawn, perhaps in another process.
var ErrNotEnabled = errors.New("telemetry is not enabled")

// Change is one recording. It may be applied more than once, each time to freshly loaded values.
type Change func(Held)

// Device may be shared by goroutines. A method that returns an error has let nothing leave.
type Device struct {
	manifest.Manifest
	Folder          *folder.Folder
	SeparateMetrics bool
	Clock           func() time.Time // nil for the system's
	Log             func(slog.Level, string)
	Debug           *debug.Printer

	isFailing   atomic.Bool // whether the last recording could not be saved
	isWithdrawn atomic.Bool // while the consent cannot be removed from the folder

	mutex    sync.Mutex // guards the fields below
	unsaved  []*Change
	segments map[string]*ownSegment
	settings Held // as this process set them, whatever the consent
	late     late // nil unless a flush of this process runs
}

// ownSegment is one that this process has set, perhaps before consent.
type ownSegment struct {
	text    string
	isSaved bool // guarded by the folder's lock
}

// SetSegment saves the segment. If it cannot, the next use of the state does.
func (d *Device) SetSegment(metric *manifest.Metric, segment string) error {
	d.mutex.Lock()
	if d.segments == nil {
		d.segments = map[string]*ownSegment{}
	}
	d.segments[metric.Name] = &ownSegment{text: segment}
	d.mutex.Unlock()
	return d.saveSoon((*step).loadState)
}

// Record saves the change. If it cannot, the change waits in memory and is saved with the next one.
func (d *Device) Record(metric *manifest.Metric, change Change) error {
	isEnabled := d.Enabled()
	d.mutex.Lock()
	if metric.HasSetting() {
		d.noteSetting(metric, change)
	}
	if d.late != nil && !metric.Lasting {
		change = d.late.noting(metric.Name, change)
	}
	if isEnabled {
		d.unsaved = append(d.unsaved[max(len(d.unsaved)+1-mostUnsaved, 0):], &change)
	}
	d.mutex.Unlock()
	if err := d.requireConsent(isEnabled); err != nil {
		return err
	}
	return d.saveSoon((*step).saveChanges)
}

// noteSetting needs the mutex. An app sets these at its start, and the person may agree later, or
// withdraw and agree. The default would then be reported, and a later change would show that it was not true.
func (d *Device) noteSetting(metric *manifest.Metric, change Change) {
	if d.settings == nil {
		d.settings = Held{}
	}
	change(d.settings)
	if !metric.Lasting {
		d.settings.dropEvents(metric)
	}
}

func (d *Device) hasUnsaved() bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return len(d.unsaved) > 0
}

func (d *Device) hasSettings() bool {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return len(d.settings) > 0
}

func (d *Device) setLate(noted late) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.late = noted
}

// Now returns the clock's time in Unix seconds.
func (d *Device) Now() float64 {
	now := time.Now()
	if d.Clock != nil {
		now = d.Clock()
	}
	return float64(now.Unix()) + float64(now.Nanosecond())/1e9
}

// Close tries once more to store what waits in memory.
func (d *Device) Close() error {
	if !d.Enabled() || !d.hasUnsaved() {
		return nil
	}
	return d.whileEnabled(context.Background(), closingPatience, (*step).saveChanges)
}

// Show takes a metric's held value, and the segment of its next report.
type Show func(metric *manifest.Metric, value any, segment string)

func (show Show) each(metrics manifest.Metrics, held Held, stored *state) {
	for _, metric := range metrics {
		value, _ := values.Read(metric, held[metric.Name].Value)
		if total, isNumber := held[metric.Name].Value.(float64); isNumber && metric.Kind == manifest.Number {
			value = total // A count is clamped only in its report.
		}
		segment, _ := stored.sentSegment(metric)
		show(metric, value, segment)
	}
}

// Pending shows each metric, even if it returns an error.
func (d *Device) Pending(show Show) error {
	held, stored := Held{}, newState(nil)
	err := d.whileEnabled(context.Background(), usualPatience, func(s *step) error {
		err := s.load()
		if err == nil {
			held, stored = s.held, s.state
		}
		return err
	})
	show.each(d.Metrics, held, stored)
	return err
}

func (d *Device) saveSoon(save func(*step) error) error {
	patience := recordingPatience
	if d.isFailing.Load() {
		patience = 0
	}
	err := d.whileEnabled(context.Background(), patience, save)
	d.isFailing.Store(err != nil && !errors.Is(err, ErrNotEnabled))
	return err
}

// whileEnabled runs work under the lock, if the person agrees at that moment.
func (d *Device) whileEnabled(ctx context.Context, patience time.Duration, work func(*step) error) error {
	if err := d.requireConsent(d.Enabled()); err != nil {
		return err
	}
	return d.locked(ctx, patience, func(s *step) error {
		if err := d.requireConsent(d.agrees()); err != nil {
			return err
		}
		if err := s.bindConsent(); err != nil {
			return err
		}
		return work(s)
	})
}

func (d *Device) requireConsent(agrees bool) error {
	if agrees {
		return nil
	}
	d.dropUnsaved()
	return ErrNotEnabled
}

func (d *Device) dropUnsaved() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.unsaved = nil
}

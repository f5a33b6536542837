// Package device keeps a device's consent, values and counts behind one lock, and decides what is
// sent and when. It does no network work.
package device

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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
	Metrics         manifest.Manifest
	Folder          *folder.Folder
	SeparateMetrics bool
	Clock           func() time.Time // nil for the system's
	Log             func(slog.Level, string)

	isFailing   atomic.Bool // whether the last recording could not be saved
	isWithdrawn atomic.Bool // while the consent cannot be removed from the folder

	mutex    sync.Mutex // guards the fields below
	unsaved  []*Change
	segments map[string]*ownSegment
}

// ownSegment is one that this process has set, perhaps before consent.
type ownSegment struct {
	text    string
	isSaved bool // guarded by the folder's lock
}

func isTrackingRefused() bool {
	setting := strings.ToLower(strings.TrimSpace(os.Getenv("DO_NOT_TRACK")))
	return !slices.Contains([]string{"", "0", "false"}, setting)
}

// Enabled also tries again to remove a consent that Disable could not.
func (d *Device) Enabled() bool {
	if d.isWithdrawn.Load() {
		d.Disable()
		return false
	}
	return d.agrees()
}

func (d *Device) agrees() bool {
	return !d.isWithdrawn.Load() && d.mayStore() && d.Folder.Has(folder.Consent)
}

func (d *Device) mayStore() bool { return !isTrackingRefused() && d.Folder.IsUsable() }

// Enable stores the consent.
func (d *Device) Enable() error {
	if d.Enabled() || !d.mayStore() {
		return nil
	}
	if err := d.Folder.Create(); err != nil {
		return err
	}
	return d.locked(context.Background(), usualPatience, func(s *step) error {
		if !d.agrees() {
			if err := s.startAfresh(); err != nil {
				return err
			}
			d.dropUnsaved()
			if err := d.Folder.Write(folder.Consent, nil, folder.Durable); err != nil {
				return err
			}
			d.isWithdrawn.Store(false)
		}
		return s.loadState()
	})
}

// Disable removes the consent, and then what must not outlast it.
func (d *Device) Disable() (isRemoved bool, err error) {
	d.dropUnsaved()
	if !d.Folder.IsUsable() {
		if d.Folder.Has(folder.Consent) {
			return false, errors.New(d.Folder.Path + " belongs to another user")
		}
		return true, nil
	}
	wasUsed := d.Folder.Has(folder.Consent) || d.Folder.Has(folder.Secret)
	// Removing a file needs no lock and no free space.
	err = d.Folder.Remove(folder.Consent)
	d.isWithdrawn.Store(err != nil)
	if err != nil {
		return false, err
	}
	if err := d.Folder.Remove(folder.Values); err != nil || !wasUsed {
		return true, err
	}
	if err := d.Folder.Sync(); err != nil {
		return true, err
	}
	return true, d.locked(context.Background(), usualPatience, func(s *step) error {
		if d.Folder.Has(folder.Consent) {
			return nil
		}
		return s.forget()
	})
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
func (d *Device) Record(change Change) error {
	if err := d.requireConsent(d.Enabled()); err != nil {
		return err
	}
	d.mutex.Lock()
	d.unsaved = append(d.unsaved[max(len(d.unsaved)+1-mostUnsaved, 0):], &change)
	d.mutex.Unlock()
	return d.saveSoon((*step).saveChanges)
}

// Close tries once more to store what waits in memory.
func (d *Device) Close() error {
	d.mutex.Lock()
	hasUnsaved := len(d.unsaved) > 0
	d.mutex.Unlock()
	if !d.Enabled() || !hasUnsaved {
		return nil
	}
	return d.whileEnabled(context.Background(), closingPatience, (*step).saveChanges)
}

// Pending gives each metric's held value and the segment of its next report to show, even if it
// returns an error.
func (d *Device) Pending(show func(metric *manifest.Metric, value any, segment string)) error {
	held, stored := Held{}, newState(nil)
	err := d.whileEnabled(context.Background(), usualPatience, func(s *step) error {
		err := s.load()
		if err == nil {
			held, stored = s.held, s.state
		}
		return err
	})
	for _, metric := range d.Metrics {
		value, _ := values.Read(metric, held[metric.Name].Value)
		segment, _ := stored.sentSegment(metric)
		show(metric, value, segment)
	}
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

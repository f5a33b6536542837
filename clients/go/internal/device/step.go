package device

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/consent"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
)

const secretBytes = 32

// step is one piece of work under the lock. It calls none of the app's code, which might block or
// call the library again.
type step struct {
	*Device
	now           float64 // in Unix seconds
	beganAt       float64 // when the flush did
	agreed, asked consent.Bounds
	state         *state
	held          Held
	late          late
	applied       []*Change // the changes that held has, and the file lacks
	afterwards    []func()  // what to log and print once the lock is free
}

// log waits until the lock is free.
func (s *step) log(level slog.Level, text string) {
	s.afterwards = append(s.afterwards, func() { s.Log(level, text) })
}

// locked runs work under the lock, whether or not the person agrees.
func (d *Device) locked(ctx context.Context, patience time.Duration, work func(*step) error) error {
	s := &step{Device: d, now: d.Now()}
	err := d.Folder.Locked(ctx, patience, func() error {
		if d.Clock == nil { // The system's is safe to read under the lock, and the wait may have been long.
			s.now = d.Now()
		}
		return work(s)
	})
	for _, tell := range s.afterwards {
		tell()
	}
	return err
}

// load reads both the state and the values.
func (s *step) load() error {
	if err := s.loadState(); err != nil {
		return err
	}
	return s.loadHeld()
}

// loadStoredState mends damage, after which the present window counts as full.
func (s *step) loadStoredState() error {
	root, err := s.Folder.ReadJSON(folder.State)
	if err != nil {
		return err
	}
	text, err := s.Folder.Read(folder.Secret)
	if err != nil {
		return err
	}
	secret, err := hex.AppendDecode(nil, bytes.TrimSpace(text))
	hasSecret := err == nil && len(secret) == secretBytes
	if !hasSecret {
		secret = coins.Fresh.Bytes(secretBytes)
	}
	if s.state = readState(root, secret, s.Metrics); root.Err() != nil {
		s.state = newState(secret)
	} else if hasSecret && isFormat1(root) {
		return s.saveState() // An earlier library, which knows no bounds, then keeps off.
	} else if hasSecret {
		return nil
	}

	// A clock that is before every metric's start cannot be right, and would mark the wrong windows.
	if !slices.ContainsFunc(s.Metrics, func(each *manifest.Metric) bool { return s.now >= float64(each.Start) }) {
		return fmt.Errorf("the state in %s is damaged, and the clock is not set", s.Folder.Path)
	}
	s.log(slog.LevelInfo, "the state in "+s.Folder.Path+" was damaged; reports wait for the next window")
	if s.state.lostAt == nil {
		s.state.lostAt = new(int64(s.now))
	}
	if err := s.saveState(); err != nil || hasSecret {
		return err
	}
	return s.state.saveSecret(s.Folder)
}

// loadState also saves this process's segments in the state.
func (s *step) loadState() error {
	if err := s.loadStoredState(); err != nil {
		return err
	}
	s.mutex.Lock()
	segments := maps.Clone(s.segments)
	s.mutex.Unlock()
	hasChanged := false
	for name, segment := range segments {
		if _, isStored := s.state.segments[name]; !isStored || !segment.isSaved {
			hasChanged = s.state.setSegment(name, segment.text) || hasChanged
		}
	}
	if hasChanged {
		if err := s.saveState(); err != nil {
			return err
		}
	}
	for _, segment := range segments {
		segment.isSaved = true
	}
	return nil
}

func (s *step) saveState() error { return s.state.save(s.Folder) }

// loadHeld also applies this process's unsaved changes, and its settings where the file has none.
func (s *step) loadHeld() (err error) {
	if s.held, err = loadHeld(s.Folder); err != nil {
		return err
	}
	s.mutex.Lock()
	s.applied, s.late = slices.Clone(s.unsaved), s.Device.late
	settings := maps.Clone(s.settings)
	s.mutex.Unlock()
	for _, change := range s.applied {
		(*change)(s.held)
	}
	s.held.fillFrom(settings)
	return nil
}

// saveChanges must never save a segment, or the segment would show that something was recorded.
func (s *step) saveChanges() error {
	if !s.hasUnsaved() {
		return nil
	}
	return s.saveHeld()
}

func (s *step) saveHeld() error {
	if err := s.loadHeld(); err != nil {
		return err
	}
	if err := s.held.save(s.Folder, folder.Quick); err != nil {
		return err
	}
	s.settle()
	return nil
}

// keepHeld stores the values, or else none: their size must not decide whether a report leaves.
// What cannot be stored waits in memory, or a lasting value would give way to the default.
func (s *step) keepHeld() error {
	if s.held.save(s.Folder, folder.Durable) == nil {
		s.settle()
		return nil
	}
	if err := s.Folder.Remove(folder.Values); err != nil {
		return err
	}
	if err := s.Folder.Sync(); err != nil {
		return err
	}
	s.settle()
	kept := maps.Clone(s.held)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unsaved = slices.Insert(s.unsaved, 0, new(Change(func(held Held) { held.fillFrom(kept) })))
	return nil
}

func (s *step) settle() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, change := range s.applied {
		if len(s.unsaved) > 0 && s.unsaved[0] == change {
			s.unsaved = s.unsaved[1:]
		}
	}
}

// forget removes all that must not outlast the consent.
func (s *step) forget() error {
	if err := s.Folder.Remove(folder.Values); err != nil {
		return err
	}
	if err := s.loadStoredState(); err != nil || len(s.state.queue)+len(s.state.segments)+len(s.state.periods) == 0 {
		return err
	}
	s.state.queue = nil
	clear(s.state.segments)
	clear(s.state.periods)
	return s.saveState()
}

// startAfresh stores a new device, or clears what an interrupted Disable left of an earlier one.
func (s *step) startAfresh() error {
	for _, name := range []string{folder.Secret, folder.State} {
		if content, err := s.Folder.Read(name); err != nil {
			return err
		} else if content != nil {
			return s.forget()
		}
	}
	// The secret goes first: a crash in between then looks like lost counts, which is safe.
	s.state = newState(coins.Fresh.Bytes(secretBytes))
	if err := s.state.saveSecret(s.Folder); err != nil {
		return err
	}
	return s.saveState()
}

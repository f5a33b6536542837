package device

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"

	"hushtally.example/hushtally/internal/consent"
	"hushtally.example/hushtally/internal/folder"
)

func isTrackingRefused() bool { return IsSwitchedOn("DO_NOT_TRACK") }

// IsSwitchedOn reads a variable of the environment.
func IsSwitchedOn(variable string) bool {
	setting := strings.ToLower(strings.TrimSpace(os.Getenv(variable)))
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

// IsUnasked is for a device that is not enabled. It is false also where no answer could be stored.
func (d *Device) IsUnasked() bool {
	return !d.isWithdrawn.Load() && d.mayStore() && !d.Folder.Has(folder.Refusal) && !d.Folder.Has(folder.Secret)
}

// IsOutdated is for an enabled device. It reports whether the manifest is looser than the consent.
func (d *Device) IsOutdated() (bool, error) {
	stored, err := d.Folder.Read(folder.Consent)
	if err != nil {
		return false, err
	}
	if len(stored) == 0 && d.Relay == nil { // Taking the lock binds it.
		return false, d.whileEnabled(context.Background(), recordingPatience, func(*step) error { return nil })
	}
	return !consent.Read(stored).Covers(consent.Of(d.Manifest)), nil
}

// MayUseRoute is for an enabled device. It reports whether the consent is for the manifest's route.
func (d *Device) MayUseRoute() (bool, error) {
	stored, err := d.Folder.Read(folder.Consent)
	return consent.Read(stored).HasRouteOf(consent.Of(d.Manifest)), err
}

// Enable stores the consent to the manifest's bounds.
func (d *Device) Enable() error {
	if !d.mayStore() {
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
		}
		if err := s.agree(); err != nil {
			return err
		}
		d.isWithdrawn.Store(false)
		if err := d.Folder.Remove(folder.Refusal); err != nil {
			return err
		}
		if err := s.loadState(); err != nil || !d.hasSettings() {
			return err
		}
		return s.saveHeld()
	})
}

// Disable removes the consent, and then what must not outlast it.
func (d *Device) Disable() (isRemoved bool, err error) {
	d.dropUnsaved()
	d.setLate(nil)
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
	if err := d.Folder.Remove(folder.Values); err != nil {
		return true, err
	}
	// These two may fail, since a secret without consent also shows the refusal.
	if !isTrackingRefused() {
		d.Folder.Create()
	}
	d.Folder.Write(folder.Refusal, nil, folder.Quick)
	if !wasUsed {
		return true, nil
	}
	if err := d.Folder.Sync(); err != nil {
		return true, err
	}
	return true, d.locked(context.Background(), usualPatience, func(s *step) error {
		// Again, since a process that held the lock may have been storing its bounds.
		if err := d.Folder.Remove(folder.Consent); err != nil {
			return err
		}
		return s.forget()
	})
}

// agree stores the manifest's bounds. It fails in the folder of a later library.
func (s *step) agree() error {
	if err := s.loadStoredState(); err != nil {
		return err
	}
	asked := consent.Of(s.Manifest)
	stored, err := s.Folder.Read(folder.Consent)
	if err != nil || reflect.DeepEqual(consent.Read(stored), asked) {
		return err
	}
	text, err := json.Marshal(asked)
	if err != nil {
		return err
	}
	return s.Folder.Write(folder.Consent, text, folder.Durable)
}

// bindConsent gives this manifest's bounds to a consent from a library that stored none. That library
// had no relay.
func (s *step) bindConsent() error {
	if s.Relay != nil {
		return nil
	}
	if stored, err := s.Folder.Read(folder.Consent); err != nil || stored == nil || len(stored) > 0 {
		return err
	}
	return s.agree()
}

func (s *step) loadConsent() error {
	stored, err := s.Folder.Read(folder.Consent)
	s.agreed, s.asked = consent.Read(stored), consent.Of(s.Manifest)
	return err
}

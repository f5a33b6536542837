package hushtally

import (
	"fmt"

	"hushtally.example/hushtally/internal/consent"
)

// Consent is the person's answer. Ask, with [Telemetry.Notice], if it is [Unasked] or [Outdated].
type Consent string

const (
	// Unasked means that the person has not answered.
	Unasked Consent = "unasked"

	// Given means that the person agreed to bounds within which the manifest stays.
	Given Consent = "given"

	// Declined also stands for a device where nothing may be stored, such as under DO_NOT_TRACK.
	Declined Consent = "declined"

	// Outdated means that the manifest is looser than the one agreed to. Until Enable is called
	// again, only those metrics are sent that were agreed to and are no looser.
	Outdated Consent = "outdated"
)

// Consent returns the person's answer. It creates no folder.
func (t *Telemetry) Consent() Consent {
	answer := Declined
	t.harmlessly(func() error {
		if !t.store.Enabled() {
			if t.store.IsUnasked() {
				answer = Unasked
			}
			return nil
		}
		answer = Given
		isOutdated, err := t.store.IsOutdated()
		if isOutdated {
			answer = Outdated
		}
		return err
	})
	return answer
}

// Notice returns the text to ask with: the questions, and the bounds that [Telemetry.Enable] stores.
func (t *Telemetry) Notice() (notice string) {
	t.harmlessly(func() error {
		notice = consent.Notice(t.manifest)
		return nil
	})
	return notice
}

// Enabled reports whether the person has agreed, and DO_NOT_TRACK is not set.
func (t *Telemetry) Enabled() (isEnabled bool) {
	t.harmlessly(func() error {
		isEnabled = t.store.Enabled()
		return nil
	})
	return isEnabled
}

// Enable remembers that the person has agreed to this manifest's bounds, and returns [Telemetry.Enabled].
func (t *Telemetry) Enable() bool {
	t.strictly(func() error { return t.store.Enable() })
	return t.Enabled()
}

// Disable remembers the refusal, and forgets the values and the queue. The secret and the counts stay,
// so that no noise is drawn anew.
//
// It returns an error if the consent could not be removed from the folder. This Telemetry then
// sends nothing and keeps trying, but a later run would send again.
func (t *Telemetry) Disable() (err error) {
	t.strictly(func() error {
		isRemoved, problem := t.store.Disable()
		if !isRemoved {
			err = fmt.Errorf("hushtally: cannot remove the consent: %w", problem)
		}
		return problem
	})
	return err
}

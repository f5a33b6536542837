package device

import (
	"sync"

	"hushtally.example/hushtally/internal/manifest"
)

// Memory stands in for a [Device] in an app's tests. It has no files, environment or periods, and
// starts with consent.
type Memory struct {
	metrics manifest.Metrics

	mutex      sync.Mutex // guards the fields below
	isDeclined bool
	held       Held
	state      *state
}

// NewMemory holds nothing yet.
func NewMemory(metrics manifest.Metrics) *Memory {
	return &Memory{metrics: metrics, held: Held{}, state: newState(nil)}
}

// Enabled is true unless Disable was called last.
func (m *Memory) Enabled() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return !m.isDeclined
}

// IsUnasked is always false.
func (m *Memory) IsUnasked() bool { return false }

// IsOutdated is always false.
func (m *Memory) IsOutdated() (bool, error) { return false, nil }

// Enable gives the consent again.
func (m *Memory) Enable() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.isDeclined = false
	return nil
}

// Disable forgets the values.
func (m *Memory) Disable() (isRemoved bool, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.isDeclined, m.held = true, Held{}
	return true, nil
}

// SetSegment applies at once, since there is no period to wait for.
func (m *Memory) SetSegment(metric *manifest.Metric, segment string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.state.segments[metric.Name] = [2]string{segment, segment}
	return nil
}

// Record applies the change, if there is consent.
func (m *Memory) Record(_ *manifest.Metric, change Change) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.isDeclined {
		return ErrNotEnabled
	}
	change(m.held)
	return nil
}

// Pending is like [Device.Pending].
func (m *Memory) Pending(show Show) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	show.each(m.metrics, m.held, m.state)
	return nil
}

// Close has nothing to save.
func (m *Memory) Close() error { return nil }

package device

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"hushtally.example/hushtally/internal/hashing"
	"hushtally.example/hushtally/internal/manifest"
)

// late is what this process records while its flush runs, and which belongs to the next period.
// Otherwise the collector could choose a value's period, by the time that it takes to answer.
// The folder's lock guards it.
type late map[string]*lateEntry

type lateEntry struct {
	before  entry // without the changes
	changes []Change
}

func (l late) noting(name string, change Change) Change {
	isNoted := false
	return func(held Held) {
		if l[name] == nil {
			l[name] = &lateEntry{before: held[name]}
		}
		if !isNoted {
			l[name].changes, isNoted = append(l[name].changes, change), true
		}
		change(held)
	}
}

// ofPeriod returns what the metric's next report describes.
func (s *step) ofPeriod(metric *manifest.Metric) entry {
	if noted := s.late[metric.Name]; noted != nil {
		return noted.before
	}
	return s.held[metric.Name]
}

func (s *step) hasValue(metric *manifest.Metric) bool {
	return !metric.Optional || s.ofPeriod(metric).Seen != 0
}

func (s *step) beginPeriod(metric *manifest.Metric) {
	s.state.beginPeriod(metric)
	s.held[metric.Name] = s.ofPeriod(metric)
	s.held.dropEvents(metric)
	if noted := s.late[metric.Name]; noted != nil {
		noted.before = s.held[metric.Name]
		for _, change := range noted.changes {
			change(s.held)
		}
	}
}

// IsChosen reports whether the window around this time is the one of its block in which the device answers.
func IsChosen(metric *manifest.Metric, now float64, secret []byte) bool {
	return chosenWindow(metric, blockAt(metric, now), secret) == metric.WindowAt(now)
}

func blockAt(metric *manifest.Metric, now float64) int64 {
	index := (metric.WindowAt(now) - metric.Start) / metric.Window
	place := (index%metric.OneIn + metric.OneIn) % metric.OneIn
	return (index - place) / metric.OneIn
}

func chosenWindow(metric *manifest.Metric, block int64, secret []byte) int64 {
	// Without the fingerprint, so that an upgrade cannot add a second answer to a block.
	place := hashing.NewMemory(secret, metric.Name, 0).Coins("one_in", strconv.FormatInt(block, 10)).Below(int(metric.OneIn))
	return metric.Start + (block*metric.OneIn+int64(place))*metric.Window
}

func (s *step) isLive(metric *manifest.Metric) bool {
	return s.agreed.Allows(s.asked, metric.Name) && s.now >= float64(metric.Start) && !metric.HasEnded(s.now)
}

// isInTime keeps a flush to the window in which it began. Otherwise the collector could stall it into
// the next one, and get a report of an empty period.
func (s *step) isInTime(metric *manifest.Metric) bool {
	return metric.WindowAt(s.now) == metric.WindowAt(s.beganAt)
}

// isAnswerable reports whether the device could answer in this window, were it free.
func (s *step) isAnswerable(metric *manifest.Metric) bool {
	_, hasSegment := s.state.sentSegment(metric)
	return hasSegment && IsChosen(metric, s.now, s.state.secret)
}

// tidy drops the batches and the events that will never be sent, and begins periods.
func (s *step) tidy() error {
	heldBefore, stateBefore := maps.Clone(s.held), s.state.clone()
	s.state.queue = slices.DeleteFunc(s.state.queue, func(each Batch) bool { return !s.state.isWanted(each, s.now) })
	// Another version of the app may share the folder, and still need its lasting values.
	maps.DeleteFunc(s.held, func(name string, each entry) bool { return s.Metrics.Find(name) == nil && !each.Lasting })
	for _, metric := range s.Metrics {
		switch {
		case metric.Lasting:
		case !s.isLive(metric):
			s.beginPeriod(metric)
		case s.isInTime(metric):
			s.turnPeriod(metric)
		}
	}
	maps.DeleteFunc(s.state.periods, func(name string, _ bool) bool {
		metric := s.Metrics.Find(name)
		return metric == nil || metric.Lasting || !s.isLive(metric)
	})
	if !reflect.DeepEqual(s.held, heldBefore) {
		if err := s.keepHeld(); err != nil {
			return err
		}
	}
	if reflect.DeepEqual(s.state, stateBefore) {
		return nil
	}
	return s.saveState()
}

// turnPeriod begins a period where no report will. No value decides that, unless the metric is
// optional. An ended metric goes through its periods like any other, so no answer can shorten one.
func (s *step) turnPeriod(metric *manifest.Metric) {
	window := metric.WindowAt(s.now)
	isFree := !s.state.hasUsed(metric, window)
	isSkipped := isFree && (!s.isAnswerable(metric) || s.state.isEnded(metric))
	if !s.state.periods[metric.Name] || isSkipped {
		if isFree {
			s.state.use(metric.Name, window)
		}
	} else if s.hasValue(metric) {
		return
	}
	s.beginPeriod(metric)
}

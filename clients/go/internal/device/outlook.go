package device

import (
	"slices"

	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/manifest"
)

// SayOff is for a device that is not enabled, and prints why.
func (d *Device) SayOff() {
	switch {
	case d.Debug == nil:
	case isTrackingRefused():
		d.Debug.SayOff(debug.DoNotTrack)
	case !d.Folder.IsUsable():
		d.Debug.SayOff(debug.NoFolder)
	case d.IsUnasked():
		d.Debug.SayOff(debug.Unasked)
	default:
		d.Debug.SayOff(debug.Declined)
	}
}

// say prints the line once the lock is free.
func (s *step) say(line debug.Line, arguments ...any) {
	s.afterwards = append(s.afterwards, func() { s.Debug.Say(line, arguments...) })
}

// sayOutlook tells when the metric is sent, or why not. It changes nothing, and comes before tidy.
func (s *step) sayOutlook(metric *manifest.Metric) {
	window := metric.WindowAt(s.now)
	_, hasSegment := s.state.sentSegment(metric)
	isChosen := IsChosen(metric, s.now, s.state.secret)
	isFirstWindow := isChosen && slices.Equal(s.state.used[metric.Name], []span{{window, window}})
	switch {
	case !s.agreed.Allows(s.asked, metric.Name):
		s.say(debug.Outdated, metric.Name)
	case s.now < float64(metric.Start):
		s.say(debug.Early, metric.Name, debug.Time(metric.Start))
	case metric.HasEnded(s.now) || s.state.isEnded(metric):
		s.say(debug.Over, metric.Name)
	case !hasSegment:
		s.say(debug.NoSegment, metric.Name, debug.Quote(metric.Segments.Listed))
	case !metric.Lasting && (!s.state.periods[metric.Name] || isFirstWindow):
		s.sayNextTurn(debug.Begun, metric)
	case !isChosen:
		s.sayNextTurn(debug.NotChosen, metric)
	case s.state.hasUsed(metric, window):
		s.sayNextTurn(debug.Used, metric)
	case !s.hasValue(metric):
		s.say(debug.Empty, metric.Name)
	default:
		s.say(debug.Due, metric.Name)
	}
}

func (s *step) sayNextTurn(line debug.Line, metric *manifest.Metric) {
	block := blockAt(metric, s.now)
	next := chosenWindow(metric, block, s.state.secret)
	if next <= metric.WindowAt(s.now) {
		next = chosenWindow(metric, block+1, s.state.secret)
	}
	if metric.HasEnded(float64(next)) {
		s.say(debug.Over, metric.Name)
	} else {
		s.say(line, metric.Name, debug.Time(next))
	}
}

package hushtally

import (
	"errors"
	"strings"

	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/values"
)

var wanted = map[manifest.Kind]string{
	manifest.Choice: "one of its listed strings",
	manifest.Text:   "a string in UTF-8",
	manifest.Number: "a number that is not a time.Duration",
	manifest.Table:  "a map from its fields to their listed strings",
	manifest.Set:    "items that are strings in UTF-8, hold no " + values.Joiner + ", and are listed if it has a list",
}

// Segment sets what the metric's reports say in the clear, from its next period on. The first
// segment that is ever set applies at once. It may be set before [Telemetry.Enable].
func (t *Telemetry) Segment(metric string, segment any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		if len(known.Segments.Listed) == 0 {
			return mistake(known.Name + " has no segments")
		}
		text, ok := values.Segment(known, segment)
		if !ok {
			return errors.Join(mistake("the segment of "+known.Name+" is not a string in UTF-8"), t.store.SetSegment(known, ""))
		}
		return t.store.SetSegment(known, text)
	})
}

// Set holds the value for the next report, or for all later ones if the metric is lasting. The latest
// wins, for each field of a table that is not fixed.
//
// Text is a string or a [fmt.Stringer]. A listed value may also be a whole number, or a bool if two
// entries mean no and yes. A number may be of any type but [time.Duration], which has no unit, and is
// clamped to the range. A table is a map. A set is a slice, or a map to bool or to struct{}. Types that
// are defined from these will do, and so will pointers. Anything else, NaN and invalid UTF-8 too, is a
// bad value: it is reported as the metric's default or, with none, as a random valid value.
func (t *Telemetry) Set(metric string, value any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		valid, problem := read(known, value)
		return t.record(known, problem, func(held device.Held) { held.Set(known, valid) })
	})
}

// Add puts an item in the set that the next report describes. A bad item is left out.
func (t *Telemetry) Add(metric string, item any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		valid, problem := read(known, []any{item})
		items, isSet := valid.([]string)
		if !isSet {
			return t.record(known, problem, func(held device.Held) { held.Set(known, nil) })
		}
		if problem != nil {
			return problem
		}
		return t.record(known, nil, func(held device.Held) { held.Add(known, items) })
	})
}

// Sample keeps one of the values given since the last report, each as likely as any other. It takes
// the same values as [Telemetry.Set].
func (t *Telemetry) Sample(metric string, value any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		valid, problem := read(known, value)
		keep := device.Held.Sample
		if t.isForTests() {
			keep = device.Held.Set
		}
		return t.record(known, problem, func(held device.Held) { keep(held, known, valid) })
	})
}

// Count adds an amount, such as 1, to the number that the next report describes. Only that report is
// clamped to the range. The metric must not be lasting, and needs a default unless it is optional. An
// amount that is not a finite number adds 0.
func (t *Telemetry) Count(metric string, amount any) {
	t.withMetric(metric, func(known *manifest.Metric) (problem error) {
		if known.Kind != manifest.Number || known.Lasting {
			return mistake(known.Name + " cannot be counted; only a number that is not lasting can")
		}
		if known.Default == nil && !known.Optional {
			problem = mistake(known.Name + " reports a random number for a period without a count; configure default = 0")
		}
		valid, ok := values.Amount(amount)
		if !ok {
			problem = mistake(known.Name + " was given a bad amount; it takes a finite number that is not a time.Duration")
		}
		return t.record(known, problem, func(held device.Held) { held.Count(known, valid) })
	})
}

// record makes the change in spite of a problem with the value, except in a Telemetry for tests.
func (t *Telemetry) record(metric *manifest.Metric, problem error, change device.Change) error {
	if problem != nil && t.isForTests() {
		return problem
	}
	return errors.Join(problem, t.store.Record(metric, change))
}

func (t *Telemetry) withMetric(name string, work func(*manifest.Metric) error) {
	t.strictly(func() error {
		if known := t.manifest.Metrics.Find(name); known != nil {
			return work(known)
		}
		var names []string
		for _, each := range t.manifest.Metrics {
			names = append(names, each.Name)
		}
		// The name is not quoted: with the arguments swapped, it would be a value.
		return mistake("there is no such metric; use one of " + strings.Join(names, ", "))
	})
}

func read(metric *manifest.Metric, value any) (any, error) {
	valid, isWhole := values.Read(metric, value)
	if !isWhole {
		return valid, mistake(metric.Name + " was given a bad value; it takes " + wanted[metric.Kind])
	}
	return valid, nil
}

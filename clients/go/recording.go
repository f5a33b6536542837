package hushtally

import (
	"errors"
	"strings"

	"hushtally.example/hushtally/internal/debug"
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
			t.debug.Say(debug.BadCall, known.Name, "segment")
			return mistake(known.Name + " has no segments")
		}
		text, ok := values.Segment(known, segment)
		if !ok {
			t.debug.Say(debug.BadValue, known.Name, debug.Quote(segment), "a string")
			t.sayTrouble(t.store.SetSegment(known, ""))
			return mistake("the segment of " + known.Name + " is not a string in UTF-8")
		}
		t.debug.Say(debug.Segment, known.Name, debug.Quote(text))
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
	t.hold(metric, value, device.Held.Set)
}

// Add puts an item in the set that the next report describes. A bad item is left out.
func (t *Telemetry) Add(metric string, item any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		if known.Kind != manifest.Set {
			t.debug.Say(debug.BadCall, known.Name, "add")
			return t.recordMistake(known, badValue(known), func(held device.Held) { held.Set(known, nil) })
		}
		valid, isWhole := values.Read(known, []any{item})
		if !isWhole {
			t.sayBadValue(known, item)
			return badValue(known)
		}
		return t.record(known, valid, func(held device.Held) { held.Add(known, valid.([]string)) })
	})
}

// Sample keeps one of the values given since the last report, each as likely as any other. It takes
// the same values as [Telemetry.Set].
func (t *Telemetry) Sample(metric string, value any) {
	t.hold(metric, value, func(held device.Held, known *manifest.Metric, valid any) {
		if t.isForTests() {
			held.Set(known, valid)
		} else {
			held.Sample(known, valid)
		}
	})
}

// Count adds an amount, such as 1, to the number that the next report describes. Only that report is
// clamped to the range. The metric must not be lasting. An amount that is not a finite number adds 0.
func (t *Telemetry) Count(metric string, amount any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		if known.Kind != manifest.Number || known.Lasting {
			t.debug.Say(debug.BadCall, known.Name, "count")
			return mistake(known.Name + " cannot be counted; only a number that is not lasting can")
		}
		valid, ok := values.Amount(amount)
		change := func(held device.Held) { held.Count(known, valid) }
		if !ok {
			t.sayBadValue(known, amount)
			problem := mistake(known.Name + " was given a bad amount; it takes a finite number that is not a time.Duration")
			return t.recordMistake(known, problem, change)
		}
		return t.record(known, valid, change)
	})
}

func (t *Telemetry) hold(metric string, value any, keep func(device.Held, *manifest.Metric, any)) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		valid, isWhole := values.Read(known, value)
		change := func(held device.Held) { keep(held, known, valid) }
		if !isWhole {
			t.sayBadValue(known, value)
			return t.recordMistake(known, badValue(known), change)
		}
		return t.record(known, valid, change)
	})
}

func (t *Telemetry) record(metric *manifest.Metric, valid any, change device.Change) error {
	err := t.store.Record(metric, change)
	if !errors.Is(err, device.ErrNotEnabled) {
		t.debug.Say(debug.Recorded, metric.Name, debug.Quote(valid))
	} else if t.debug != nil {
		t.debug.Say(debug.NotStored, metric.Name, debug.Quote(valid))
		t.device.SayOff()
	}
	return err
}

// recordMistake makes the change all the same, except in a Telemetry for tests.
func (t *Telemetry) recordMistake(metric *manifest.Metric, problem error, change device.Change) error {
	if !t.isForTests() {
		t.sayTrouble(t.store.Record(metric, change))
	}
	return problem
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
		if t.debug != nil {
			t.debug.Say(debug.NoMetric, debug.Quote(name), debug.Quote(debug.Nearest(name, names)))
		}
		// The log does not quote the name: with the arguments swapped, it would be a value.
		return mistake("there is no such metric; use one of " + strings.Join(names, ", "))
	})
}

func badValue(metric *manifest.Metric) error {
	return mistake(metric.Name + " was given a bad value; it takes " + wanted[metric.Kind])
}

func (t *Telemetry) sayBadValue(metric *manifest.Metric, given any) {
	if t.debug == nil {
		return
	}
	advice, listed := "a string", debug.Quote(metric.Values.Listed).String()
	switch metric.Kind {
	case manifest.Choice:
		advice = "one of " + listed
	case manifest.Number:
		advice = "a number"
	case manifest.Set:
		if advice = "items of " + listed; len(metric.Values.Listed) == 0 {
			advice = "strings without " + values.Joiner
		}
	case manifest.Table:
		fields := map[string][]string{}
		for _, field := range metric.Fields {
			fields[field.Name] = field.Listed
		}
		advice = "fields of " + debug.Quote(fields).String()
	}
	t.debug.Say(debug.BadValue, metric.Name, debug.Quote(given), advice)
}

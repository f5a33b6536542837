package hushtally

import (
	"fmt"

	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/manifest"
)

// ForTests returns a Telemetry for an app's own tests, which read its values with [Telemetry.Recorded].
// It uses no disk, network or environment, and starts with consent. A flush does nothing, and Sample
// keeps the latest value, so that tests are repeatable.
//
// It panics if the manifest is unusable. A call with a mistake, such as a bad value or an unknown
// metric, records nothing and panics too, unless there is an onMistake to take the error.
func ForTests(manifestText []byte, onMistake ...func(error)) *Telemetry {
	known, err := manifest.Read(manifestText)
	if err != nil {
		panic(fmt.Errorf("hushtally: %w", err))
	}
	strict := func(problem error) {
		if len(onMistake) == 0 {
			panic(problem)
		}
		for _, take := range onMistake {
			take(problem)
		}
	}
	return &Telemetry{options: Options{Strict: strict}, manifest: known, store: device.NewMemory(known.Metrics)}
}

func (t *Telemetry) isForTests() bool { return t.device == nil }

// Recorded returns the metric's [Pending.Value]: a string, a float64, a []string for a set, a
// map[string]any for a table, or nil if there is none.
func (t *Telemetry) Recorded(metric string) (value any) {
	t.withMetric(metric, func(known *manifest.Metric) error {
		return t.store.Pending(func(each *manifest.Metric, held any, _ string) {
			if each == known {
				value = held
			}
		})
	})
	return value
}

// Package consent describes what a person agrees to, and says which metrics of a later manifest stay
// within that.
package consent

import (
	"encoding/json"

	"hushtally.example/hushtally/internal/manifest"
)

const formatVersion = 2

// Bounds is what Enable stores. Its zero value allows nothing.
type Bounds struct {
	FormatVersion float64 `json:"format_version"`
	DeviceEpsilon float64 `json:"device_epsilon"`
	disclosure
	Metrics map[string]metricBounds `json:"metrics"`
	Relay   *relayBounds            `json:"relay,omitempty"`
}

type relayBounds struct {
	manifest.Route
	Budget manifest.Budget `json:"budget"`
}

// disclosure is the most that one report can show.
type disclosure struct {
	Epsilon  float64 `json:"epsilon"`
	Segments bool    `json:"segments"`
	Optional bool    `json:"optional"`
	Linkable bool    `json:"linkable"`
}

type metricBounds struct {
	Fingerprint uint32  `json:"fingerprint"`
	Window      int64   `json:"window"`
	Sigma       float64 `json:"sigma,omitzero"`
	disclosure
}

// Of returns the bounds that the manifest asks for.
func Of(asked manifest.Manifest) Bounds {
	b := Bounds{FormatVersion: formatVersion, DeviceEpsilon: asked.DeviceEpsilon, Metrics: map[string]metricBounds{}}
	if asked.Relay != nil {
		b.Relay = &relayBounds{asked.Relay.Route, asked.Relay.Budget}
	}
	for _, metric := range asked.Metrics {
		own := disclosure{metric.Epsilon, len(metric.Segments.Listed) > 0, metric.Optional, metric.IsLinkable()}
		b.Metrics[metric.Name] = metricBounds{metric.Fingerprint, metric.Window, metric.Sigma, own}
		b.disclosure = disclosure{
			max(b.Epsilon, own.Epsilon), b.Segments || own.Segments, b.Optional || own.Optional, b.Linkable || own.Linkable,
		}
	}
	return b
}

// Read finds no bounds in a file that is damaged or from a later version.
func Read(content []byte) (stored Bounds) {
	if json.Unmarshal(content, &stored) != nil || stored.FormatVersion != formatVersion {
		return Bounds{}
	}
	return stored
}

// Covers reports whether the asked bounds need no new consent.
func (b Bounds) Covers(asked Bounds) bool {
	return b.FormatVersion == formatVersion && b.HasRouteOf(asked) && (asked.Relay == nil || b.Relay.covers(asked.Relay.Budget)) &&
		b.covers(asked.disclosure) && !manifest.IsOver(asked.DeviceEpsilon, b.DeviceEpsilon)
}

// HasRouteOf reports whether answers would go to the parties that the person agreed to.
func (b Bounds) HasRouteOf(asked Bounds) bool {
	if b.Relay == nil || asked.Relay == nil {
		return b.Relay == asked.Relay
	}
	return b.Relay.Route == asked.Relay.Route
}

// Allows reports whether this metric of the asked bounds may be sent.
func (b Bounds) Allows(asked Bounds, name string) bool {
	stored, own := b.Metrics[name], asked.Metrics[name]
	hasItsCover := asked.Relay == nil || 0 < stored.Sigma && stored.Sigma <= own.Sigma
	return b.Covers(asked) || b.HasRouteOf(asked) && hasItsCover &&
		own.Fingerprint == stored.Fingerprint && 0 < stored.Window && stored.Window <= own.Window && stored.covers(own.disclosure)
}

func (r *relayBounds) covers(asked manifest.Budget) bool {
	agreed := r.Budget
	return !manifest.IsOver(asked.Epsilon, agreed.Epsilon) && !manifest.IsOver(asked.Delta, agreed.Delta) &&
		0 < agreed.Per && agreed.Per <= asked.Per
}

func (d disclosure) covers(asked disclosure) bool {
	showsMore := asked.Segments && !d.Segments || asked.Optional && !d.Optional || asked.Linkable && !d.Linkable
	return !showsMore && !manifest.IsOver(asked.Epsilon, d.Epsilon)
}

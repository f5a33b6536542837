package device

import (
	"maps"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/values"
)

// Held has an entry for each metric that is lasting or was recorded in its period, and for fixed fields.
type Held map[string]entry

// entry may be copied, since nothing changes its maps and slices in place.
type entry struct {
	Value   any            `json:"value"`            // nil if it was bad
	Seen    int64          `json:"seen,omitzero"`    // how many samples the value stands for; -1 if that is lost
	Lasting bool           `json:"lasting,omitzero"` // for versions of the app that lack the metric
	Next    map[string]any `json:"next,omitempty"`   // a table's fixed fields for the next period
}

// loadHeld takes a damaged file to hold nothing, so its metrics report their defaults.
func loadHeld(files *folder.Folder) (Held, error) {
	root, err := files.ReadJSON(folder.Values)
	held := Held{}
	if err != nil || root.Err() != nil {
		return held, err
	}
	metrics, _ := root.Key("metrics").Any().(map[string]any)
	for name, saved := range metrics {
		if saved, ok := saved.(map[string]any); ok {
			held[name] = readEntry(saved)
		}
	}
	return held, nil
}

func readEntry(saved map[string]any) entry {
	read := entry{Value: saved["value"], Lasting: saved["lasting"] == true}
	read.Next, _ = saved["next"].(map[string]any)
	count, isRecorded := saved["seen"]
	if seen, _ := count.(float64); 1 <= seen && seen < 1<<53 {
		read.Seen = int64(seen)
	} else if isRecorded {
		read.Seen = -1
	}
	return read
}

func (h Held) save(files *folder.Folder, durability folder.Durability) error {
	return files.WriteJSON(folder.Values, map[string]any{"metrics": h}, durability)
}

// Set replaces the value, or those fields of a table that it gives and that are not fixed already.
func (h Held) Set(metric *manifest.Metric, value any) {
	earlier := h[metric.Name]
	next := overlaid(fixedIn(metric, earlier.Next), fixedIn(metric, value))
	if _, isTable := value.(map[string]any); isTable {
		value = overlaid(earlier.Value, value)
	}
	// The period keeps these, or a crash before an upgrade would be blamed on the new version.
	if kept := fixedIn(metric, earlier.Value); len(kept) > 0 {
		value = overlaid(value, kept)
	}
	h[metric.Name] = entry{value, 1, metric.Lasting, next}
}

// Add puts items in a set.
func (h Held) Add(metric *manifest.Metric, items []string) {
	valid, _ := values.Read(metric, h[metric.Name].Value)
	earlier, _ := valid.([]string)
	h.Set(metric, values.United(metric, append(earlier, items...)))
}

// Count adds to a number. The total stays where a float64 holds every whole number.
func (h Held) Count(metric *manifest.Metric, amount float64) {
	total, _ := h[metric.Name].Value.(float64)
	h.Set(metric, min(max(total+amount, -1<<53), 1<<53))
}

// Sample keeps each of the period's values with the same probability.
func (h Held) Sample(metric *manifest.Metric, value any) {
	if metric.HasSetting() {
		h.Set(metric, value)
		return
	}
	kept := h[metric.Name]
	kept.Seen = max(kept.Seen, 0) + 1
	if coins.Fresh.Chance(1 / float64(kept.Seen)) {
		kept.Value = value
	}
	h[metric.Name] = kept
}

// dropEvents leaves only a table's fixed fields, with their latest values.
func (h Held) dropEvents(metric *manifest.Metric) {
	earlier := h[metric.Name]
	delete(h, metric.Name)
	if fixed := overlaid(fixedIn(metric, earlier.Value), fixedIn(metric, earlier.Next)); len(fixed) > 0 {
		h[metric.Name] = entry{Value: fixed}
	}
}

// fillFrom takes the entries that h lacks.
func (h Held) fillFrom(other Held) {
	for name, each := range other {
		if _, isPresent := h[name]; !isPresent {
			h[name] = each
		}
	}
}

func fixedIn(metric *manifest.Metric, table any) map[string]any {
	fields, _ := table.(map[string]any)
	fixed := map[string]any{}
	for _, name := range metric.Fixed {
		if value, isGiven := fields[name]; isGiven {
			fixed[name] = value
		}
	}
	return fixed
}

// overlaid returns a new table. What is not a table counts as an empty one.
func overlaid(under, over any) map[string]any {
	merged := map[string]any{}
	for _, table := range []any{under, over} {
		fields, _ := table.(map[string]any)
		maps.Copy(merged, fields)
	}
	return merged
}

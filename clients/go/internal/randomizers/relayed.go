package randomizers

import (
	"maps"
	"slices"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/manifest"
)

// Cells returns a relayed metric's randomized answer: one cell for each envelope.
func Cells(metric *manifest.Metric, held any, secret []byte) []int {
	payload := Randomize(metric, held, secret)
	if payload.Indexes != nil {
		return payload.Indexes
	}
	return []int{payload.Index}
}

// paddedSet always returns MaxItems cells, all different: the cover hides no more than one in a cell.
func paddedSet(coins coins.Source, metric *manifest.Metric, items []string) []int {
	p, firstPad := &metric.Parameters, len(metric.Values.Listed)
	var held, kept []int
	for _, item := range items {
		held = append(held, position(metric, item))
	}
	slices.Sort(held)
	for _, at := range coins.DistinctBelow(len(held), min(len(held), p.MaxItems)) {
		kept = append(kept, held[at])
	}
	for pad := firstPad; len(kept) < p.MaxItems; pad++ {
		kept = append(kept, pad)
	}
	sent := map[int]bool{}
	for _, cell := range kept {
		sent[respond(coins, cell, metric.Cells, p.LocalEpsilon)] = true
	}
	for pad := firstPad; len(sent) < p.MaxItems; pad++ {
		sent[pad] = true
	}
	return slices.Sorted(maps.Keys(sent))
}

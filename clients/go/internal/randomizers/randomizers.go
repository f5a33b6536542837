// Package randomizers holds the mechanisms of docs/wire-format.md. Each turns one valid value into
// a report's fields.
//
// Every draw asks for the outcome that hides the value, so that rounding can only add noise.
package randomizers

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/hashing"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/nfc"
	"hushtally.example/hushtally/internal/values"
	"hushtally.example/hushtally/internal/wire"
)

// Randomize returns one report's fields. Whatever is held, they are valid and meet the metric's
// epsilon.
func Randomize(metric *manifest.Metric, held any, secret []byte) wire.Payload {
	memory := hashing.NewMemory(secret, metric.Name, metric.Fingerprint)
	// Fresh coins in each report would wear a lasting value's noise away, or show that it is bad.
	coinsFor := func(purpose, key string) coins.Source {
		if metric.Lasting {
			return memory.Coins(purpose, key)
		}
		return coins.Fresh
	}
	value, p := values.Reported(metric, held, coinsFor("stand-in", "")), &metric.Parameters
	switch metric.Mechanism { // These remember noise in their own way, whether or not the metric is lasting.
	case "one_bit_mean":
		return oneBitMean(p, value.(float64), memory)
	case "d_bit_flip":
		return dBitFlip(p, value.(float64), metric.Highest, memory)
	case "rappor":
		return rappor(metric, value, memory)
	}
	return draw(coinsFor("lasting", keyOf(metric, value)), metric, value)
}

// keyOf returns what a lasting value's coins depend on. Values that count as the same share it.
func keyOf(metric *manifest.Metric, value any) string {
	switch metric.Kind {
	case manifest.Number:
		return strconv.Itoa(bucketOf(metric.Parameters.Edges, value))
	case manifest.Set:
		var items []string
		for _, item := range value.([]string) {
			items = append(items, nfc.Of(item))
		}
		return strings.Join(items, values.Joiner)
	case manifest.Text:
		return value.(string)
	}
	return strconv.Itoa(position(metric, value))
}

func draw(coins coins.Source, metric *manifest.Metric, value any) wire.Payload {
	p := &metric.Parameters
	switch metric.Mechanism {
	case "randomized_response":
		return wire.Payload{Index: respond(coins, position(metric, value), metric.Combinations(), p.LocalEpsilon)}
	case "unary_encoding":
		return unaryEncoding(coins, p, position(metric, value), metric.Combinations())
	case "subset_selection":
		return wire.Payload{Indexes: subset(coins, position(metric, value), metric.Combinations(), p.SubsetSize, p.LocalEpsilon)}
	case "histogram":
		if metric.Cells > 0 {
			return wire.Payload{Index: respond(coins, bucketOf(p.Edges, value), metric.Cells, p.LocalEpsilon)}
		}
		return histogram(coins, p, value)
	case "padded_set":
		return wire.Payload{Indexes: paddedSet(coins, metric, value.([]string))}
	case "sampled_flags":
		return sampledFlags(coins, p, value.([]string), metric.Values.Listed)
	case "local_hashing":
		return hashedResponse(coins, p, []byte(value.(string)), coins.Below(p.Cohorts))
	case "set_hashing":
		return setHashing(coins, p, value.([]string))
	case "heavy_hitters":
		return heavyHitters(coins, p, value.(string))
	case "count_mean_sketch":
		return countMeanSketch(coins, p, value.(string))
	case "hadamard_sketch":
		return hadamardSketch(coins, p, value.(string))
	}
	panic("the manifest's reader let an unknown mechanism through")
}

// position returns the value's place in the list. A table's first field is the most significant.
func position(metric *manifest.Metric, value any) int {
	row, isTable := value.([]string)
	if !isTable {
		return slices.Index(metric.Values.Listed, value.(string))
	}
	place := 0
	for at, field := range metric.Fields {
		place = place*len(field.Listed) + slices.Index(field.Listed, row[at])
	}
	return place
}

func flipRate(epsilon float64) float64 { return 1 / (math.Exp(epsilon) + 1) }

func respond(coins coins.Source, truth, choices int, epsilon float64) int {
	others := float64(choices - 1)
	if coins.Chance(others / (math.Exp(epsilon) + others)) {
		return (truth + 1 + coins.Below(choices-1)) % choices
	}
	return truth
}

func subset(coins coins.Source, truth, choices, size int, epsilon float64) []int {
	left := float64(choices - size)
	var chosen []int
	if !coins.Chance(left / (float64(size)*math.Exp(epsilon) + left)) {
		chosen = append(chosen, truth)
	}
	for _, other := range coins.DistinctBelow(choices-1, size-len(chosen)) {
		if other >= truth {
			other++
		}
		chosen = append(chosen, other)
	}
	slices.Sort(chosen) // Any other order would show which is true.
	return chosen
}

func unaryEncoding(coins coins.Source, p *manifest.Parameters, truth, count int) wire.Payload {
	bits, rate := make([]bool, count), flipRate(p.LocalEpsilon)
	for at, coin := range coins.Uniforms(count) {
		bits[at] = coin < rate
		if at == truth {
			bits[at] = coin < 0.5
		}
	}
	return wire.Payload{Bits: wire.PackBits(bits...)}
}

// bucketOf puts manifest.NoNumber after the buckets of numbers.
func bucketOf(edges []float64, value any) (bucket int) {
	number, isNumber := value.(float64)
	if !isNumber {
		return len(edges) - 1
	}
	for _, edge := range edges[1 : len(edges)-1] {
		if edge <= number {
			bucket++
		}
	}
	return bucket
}

func histogram(coins coins.Source, p *manifest.Parameters, value any) wire.Payload {
	bucket := bucketOf(p.Edges, value)
	if coins.Below(2) == 0 {
		return wire.Payload{Indexes: subset(coins, bucket, p.Buckets, p.BucketSubsetSize, p.LocalEpsilon)}
	}
	group := bucket / p.GroupSize
	if value == any(manifest.NoNumber) {
		group = p.Groups - 1
	}
	return wire.Payload{Cohort: 1, Indexes: subset(coins, group, p.Groups, p.GroupSubsetSize, p.LocalEpsilon)}
}

func sampledFlags(coins coins.Source, p *manifest.Parameters, items, listed []string) wire.Payload {
	index := coins.Below(len(listed))
	bit := slices.Contains(items, listed[index]) != coins.Chance(flipRate(p.LocalEpsilon))
	return wire.Payload{Index: index, Bits: wire.PackBits(bit)}
}

package randomizers

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"unicode/utf8"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/hashing"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/wire"
)

func hashedResponse(coins coins.Source, p *manifest.Parameters, value []byte, cohort int) wire.Payload {
	truth := hashing.Bucket(value, cohort, p.Buckets)
	return wire.Payload{Cohort: cohort, Index: respond(coins, truth, p.Buckets, p.LocalEpsilon)}
}

func setHashing(coins coins.Source, p *manifest.Parameters, items []string) wire.Payload {
	kept := coins.DistinctBelow(len(items), min(len(items), p.MaxItems))
	cohort := coins.Below(p.Cohorts)
	var hit []int
	for _, at := range kept {
		hit = append(hit, hashing.Bucket([]byte(items[at]), cohort, p.Buckets))
	}
	slices.Sort(hit)
	hit = slices.Compact(hit) // Two items in one bucket must not make it twice as likely.

	odds, spare := math.Exp(p.LocalEpsilon), float64(p.Buckets-p.MaxItems)
	missRate := (float64(p.MaxItems-len(hit))*odds + spare) / (float64(p.MaxItems)*odds + spare)
	if len(hit) > 0 && !coins.Chance(missRate) {
		return wire.Payload{Cohort: cohort, Index: hit[coins.Below(len(hit))]}
	}
	other := coins.Below(p.Buckets - len(hit))
	for _, bucket := range hit {
		if other >= bucket {
			other++
		}
	}
	return wire.Payload{Cohort: cohort, Index: other}
}

func heavyHitters(coins coins.Source, p *manifest.Parameters, value string) wire.Payload {
	kept, filler := len(value), byte(0xFF)
	if kept > p.MaxLength {
		kept, filler = p.MaxLength, 0xFE
		for !utf8.RuneStart(value[kept]) {
			kept--
		}
	}
	padded := bytes.Repeat([]byte{filler}, p.MaxLength+1)
	copy(padded, value[:kept])
	cohort := coins.Below(p.MaxLength * p.Cohorts)
	return hashedResponse(coins, p, padded[:cohort/p.Cohorts+2], cohort)
}

func countMeanSketch(coins coins.Source, p *manifest.Parameters, value string) wire.Payload {
	row, rate := coins.Below(p.Rows), flipRate(p.LocalEpsilon/2)
	truth, sent := hashing.Bucket([]byte(value), row, p.Columns), make([]bool, p.Columns)
	for at, coin := range coins.Uniforms(p.Columns) {
		sent[at] = (at == truth) != (coin < rate)
	}
	return wire.Payload{Cohort: row, Bits: wire.PackBits(sent...)}
}

func hadamardSketch(coins coins.Source, p *manifest.Parameters, value string) wire.Payload {
	row, index := coins.Below(p.Rows), coins.Below(p.Columns)
	isPlus := bits.OnesCount(uint(index&hashing.Bucket([]byte(value), row, p.Columns)))%2 == 0
	return wire.Payload{Cohort: row, Index: index, Bits: wire.PackBits(isPlus != coins.Chance(flipRate(p.LocalEpsilon)))}
}

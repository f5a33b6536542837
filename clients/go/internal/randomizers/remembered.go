package randomizers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/hashing"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/values"
	"hushtally.example/hushtally/internal/wire"
)

func oneBitMean(p *manifest.Parameters, value float64, memory hashing.Memory) wire.Payload {
	alpha, steps := memory.Coins("alpha", "").Uniform(), float64(p.Steps)
	// The conversion keeps a processor from fusing the product and the sum, which could move the point.
	point := int(min(float64(value/p.Maximum*steps)+alpha, steps))
	lasting := memory.Coins("bit", strconv.Itoa(point)).Uniforms(2)
	remembered := (lasting[0] < float64(point)/steps) != (lasting[1] < flipRate(p.LocalEpsilon))
	return wire.Payload{Bits: wire.PackBits(remembered != coins.Fresh.Chance(p.Gamma))}
}

func dBitFlip(p *manifest.Parameters, value, highest float64, memory hashing.Memory) wire.Payload {
	truth := min(int(value*float64(p.Buckets)/highest), p.Buckets-1)
	ranks, buckets := memory.Coins("buckets", "").Uniforms(p.Buckets), make([]int, p.Buckets)
	for at := range buckets {
		buckets[at] = at
	}
	slices.SortFunc(buckets, func(a, b int) int { return cmp.Or(cmp.Compare(ranks[a], ranks[b]), a-b) })
	sampled := buckets[:p.D]
	slices.Sort(sampled)

	bits, rate := make([]bool, p.D), flipRate(p.LocalEpsilon/2)
	for at, coin := range memory.Coins("bits", strconv.Itoa(truth)).Uniforms(p.D) {
		bits[at] = (sampled[at] == truth) != (coin < rate)
	}
	return wire.Payload{Bits: wire.PackBits(bits...), Indexes: sampled}
}

func rappor(metric *manifest.Metric, value any, memory hashing.Memory) wire.Payload {
	p := &metric.Parameters
	cohort := int(memory.Coins("cohort", "").Uniform() * float64(p.Cohorts))
	text, _ := value.(string)
	if row, isTable := value.([]string); isTable {
		text = strings.Join(row, values.Joiner)
	}
	bloom := make([]bool, p.Bits)
	if metric.Kind == manifest.Text {
		bloom = hashing.Bloom(text, cohort, p.Bits, p.Hashes, p.Hash)
	} else {
		bloom[position(metric, value)] = true
	}
	sent, fresh := make([]bool, p.Bits), coins.Fresh.Uniforms(p.Bits)
	for at, coin := range memory.Coins("permanent", text).Uniforms(p.Bits) {
		rate := p.P
		if coin < p.F/2 || coin >= p.F && bloom[at] {
			rate = p.Q
		}
		sent[at] = fresh[at] < rate
	}
	return wire.Payload{Cohort: cohort, Bits: wire.PackBits(sent...)}
}

// Package coins draws from a source of random bytes, which is fresh or is remembered.
package coins

import (
	"crypto/rand"
	"encoding/binary"
	"io"
	"maps"
	"slices"
)

// Source takes one number for each draw, so a change in the order of draws redraws lasting noise.
type Source struct{ stream io.Reader }

// Fresh is the operating system's cryptographic generator. Goroutines may share it.
var Fresh = From(rand.Reader)

// From takes a stream that never ends.
func From(stream io.Reader) Source { return Source{stream} }

// Bytes returns count random bytes.
func (s Source) Bytes(count int) []byte {
	drawn := make([]byte, count)
	if _, err := io.ReadFull(s.stream, drawn); err != nil {
		panic(err) // Zeros would be no noise.
	}
	return drawn
}

// Uniforms returns count numbers in [0, 1), each from the top 53 bits of a little-endian word.
func (s Source) Uniforms(count int) []float64 {
	numbers, random := make([]float64, count), s.Bytes(8*count)
	for at := range numbers {
		numbers[at] = float64(binary.LittleEndian.Uint64(random[8*at:])>>11) / (1 << 53)
	}
	return numbers
}

// Uniform returns one number in [0, 1).
func (s Source) Uniform() float64 { return s.Uniforms(1)[0] }

// Chance is true with the given probability. Rounding makes true likelier, so callers ask for the
// outcome that adds noise.
func (s Source) Chance(probability float64) bool { return s.Uniform() < probability }

// Below returns a whole number from 0. No number's chance is off by more than 2^-52.
func (s Source) Below(limit int) int { return int(s.Uniform() * float64(limit)) }

// DistinctBelow returns a uniform subset in ascending order, by Floyd's method.
func (s Source) DistinctBelow(limit, count int) []int {
	chosen := make(map[int]bool, count)
	for last := limit - count; last < limit; last++ {
		drawn := s.Below(last + 1)
		if chosen[drawn] {
			drawn = last
		}
		chosen[drawn] = true
	}
	return slices.Sorted(maps.Keys(chosen))
}

// Package hashing holds the hash family, and the noise that a device remembers by deriving it from
// its secret.
package hashing

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha3"
	"encoding/binary"
	"strconv"

	"hushtally.example/hushtally/internal/coins"
)

// Bucket returns output number cohort of SplitMix64, seeded with the value's SHA-256 and scaled to
// a number below buckets.
func Bucket(value []byte, cohort, buckets int) int {
	digest := sha256.Sum256(value)
	mixed := binary.LittleEndian.Uint64(digest[:]) + (uint64(cohort)+1)*0x9E3779B97F4A7C15
	mixed = (mixed ^ mixed>>30) * 0xBF58476D1CE4E5B9
	mixed = (mixed ^ mixed>>27) * 0x94D049BB133111EB
	return int((mixed ^ mixed>>31) >> 32 * uint64(buckets) >> 32)
}

// Bloom returns the value's Bloom filter, as the named one of Google's RAPPOR clients hashes it.
func Bloom(value string, cohort, bits, hashes int, variant string) []bool {
	digest := md5.Sum(append(binary.BigEndian.AppendUint32(nil, uint32(cohort)), value...))
	filter := make([]bool, bits)
	for each := range hashes {
		word := uint16(digest[each])
		if variant == "java" {
			word = binary.BigEndian.Uint16(digest[2*each:])
		} else if bits > 256 {
			word = binary.LittleEndian.Uint16(digest[2*each:])
		}
		filter[int(word)%bits] = true
	}
	return filter
}

// Memory gives one device's lasting coins for one metric. A change here would redraw everybody's
// noise.
type Memory struct{ key []byte }

// NewMemory derives the coins of one generation of a metric from the device's secret.
func NewMemory(secret []byte, metric string, fingerprint uint32) Memory {
	return Memory{sign(secret, metric, strconv.FormatUint(uint64(fingerprint), 10))}
}

// Coins returns draws that are the same whenever purpose and key are.
func (m Memory) Coins(purpose, key string) coins.Source {
	stream := sha3.NewSHAKE256()
	stream.Write(sign(m.key, purpose, key))
	return coins.From(stream)
}

func sign(key []byte, first, second string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(first + "\x00" + second))
	return mac.Sum(nil)
}

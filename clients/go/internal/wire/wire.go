// Package wire writes the protobuf messages of protos/report.proto and protos/relay.proto. A runtime
// would outweigh this library.
package wire

import (
	"encoding/binary"
	"math"
)

// Payload holds the randomized fields of a report.
type Payload struct {
	Cohort  int
	Index   int
	Bits    []byte
	Indexes []int
}

// Report is one metric's answer for one window.
type Report struct {
	Metric      string
	Fingerprint uint32
	Time        int64
	Segment     string
	Payload
}

// Part is one metric's sealed answer for one window.
type Part struct {
	Metric      string
	Fingerprint uint32
	Window      int64
	Cells       int
	Sigma       float64
	Segment     string
	Envelopes   [][]byte
}

// The wire types of protobuf.
const (
	varint    = 0
	fixed64   = 1
	delimited = 2
	fixed32   = 5
)

// PackBits puts bit i in bit i%8 of byte i/8.
func PackBits(bits ...bool) []byte {
	packed := make([]byte, (len(bits)+7)/8)
	for at, bit := range bits {
		if bit {
			packed[at/8] |= 1 << (at % 8)
		}
	}
	return packed
}

// Bytes serializes the report as protobuf's own serializer does.
func (r Report) Bytes() []byte {
	out := appendBytes(nil, 1, []byte(r.Metric))
	out = appendNumber(out, 2, uint64(r.Time))
	out = appendNumber(out, 3, uint64(r.Cohort))
	out = appendNumber(out, 4, uint64(r.Index))
	out = appendBytes(out, 5, r.Bits)
	out = appendFixed(out, 6, r.Fingerprint)
	out = appendBytes(out, 7, []byte(r.Segment))
	var indexes []byte
	for _, index := range r.Indexes {
		indexes = binary.AppendUvarint(indexes, uint64(index))
	}
	return appendBytes(out, 8, indexes)
}

// Batch serializes a ReportBatch of reports that are serialized already.
func Batch(reports [][]byte, id []byte) []byte {
	var out []byte
	for _, report := range reports {
		out = appendDelimited(out, 1, report)
	}
	return appendBytes(out, 2, id)
}

// Post serializes all that a device has for a relay.
func Post(publicKey []byte, parts []Part) []byte {
	out := appendBytes(nil, 1, publicKey)
	for _, part := range parts {
		out = appendDelimited(out, 2, part.bytes())
	}
	return out
}

func (p Part) bytes() []byte {
	out := appendBytes(nil, 1, []byte(p.Metric))
	out = appendFixed(out, 2, p.Fingerprint)
	out = appendNumber(out, 3, uint64(p.Window))
	out = appendNumber(out, 4, uint64(p.Cells))
	out = binary.LittleEndian.AppendUint64(append(out, 5<<3|fixed64), math.Float64bits(p.Sigma))
	out = appendBytes(out, 6, []byte(p.Segment))
	for _, envelope := range p.Envelopes {
		out = appendDelimited(out, 7, envelope)
	}
	return out
}

func appendFixed(out []byte, field byte, number uint32) []byte {
	if number == 0 {
		return out
	}
	return binary.LittleEndian.AppendUint32(append(out, field<<3|fixed32), number)
}

func appendNumber(out []byte, field byte, number uint64) []byte {
	if number == 0 {
		return out
	}
	return binary.AppendUvarint(append(out, field<<3|varint), number)
}

func appendBytes(out []byte, field byte, content []byte) []byte {
	if len(content) == 0 {
		return out
	}
	return appendDelimited(out, field, content)
}

func appendDelimited(out []byte, field byte, content []byte) []byte {
	out = binary.AppendUvarint(append(out, field<<3|delimited), uint64(len(content)))
	return append(out, content...)
}

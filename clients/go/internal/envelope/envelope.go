// Package envelope encrypts cells to the operator's key with HPKE (RFC 9180), so that a relay cannot
// read them.
package envelope

import (
	"bytes"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/binary"
	"fmt"
	"slices"
)

// Key is an operator's public key.
type Key = hpke.PublicKey

// NewKey takes only an uncompressed point of P-256.
func NewKey(point []byte) (Key, error) { return hpke.DHKEM(ecdh.P256()).NewPublicKey(point) }

// Seal returns an envelope for each cell, which counts only in this generation and window. They are
// in the order of their bytes, since any other would say something of the cells.
func Seal(cells []int, key Key, metric string, fingerprint uint32, window int64) ([][]byte, error) {
	info := fmt.Appendf(nil, "hushtally relay 1\x00%s\x00%d\x00%d", metric, fingerprint, window)
	var envelopes [][]byte
	for _, cell := range cells {
		sealed, err := hpke.Seal(key, hpke.HKDFSHA256(), hpke.AES128GCM(), info, binary.BigEndian.AppendUint32(nil, uint32(cell)))
		if err != nil {
			return nil, err
		}
		envelopes = append(envelopes, sealed)
	}
	slices.SortFunc(envelopes, bytes.Compare)
	return envelopes, nil
}

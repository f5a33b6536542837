// Package document reads JSON in which every key must be present and of the right type.
//
// Decoding into a struct would take a missing key or a null for zero, and so a damaged count for no
// count.
package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// Node is one value of a document. A read that does not fit returns a zero value, and Err then
// describes the first such read in the whole document.
type Node struct {
	value any
	key   string
	err   *error
}

// Parse returns the document's root.
func Parse(text []byte) Node {
	var value any
	err := json.Unmarshal(text, &value)
	if !utf8.Valid(text) {
		err = errors.New("it is not UTF-8")
	}
	return Node{value, "the text", &err}
}

// Err returns the first fault that was found in the document, or nil.
func (n Node) Err() error { return *n.err }

// Require notes a fault unless the condition holds. wanted says what the node should be.
func (n Node) Require(condition bool, wanted string) {
	if !condition && *n.err == nil {
		*n.err = fmt.Errorf("%s is not %s", n.key, wanted)
	}
}

// Key returns one member of an object.
func (n Node) Key(key string) Node {
	value, isPresent := as[map[string]any](n, "an object")[key]
	member := Node{value, key, n.err}
	member.Require(isPresent, "present")
	return member
}

// Has reports whether an object has the key.
func (n Node) Has(key string) bool {
	_, isPresent := as[map[string]any](n, "an object")[key]
	return isPresent
}

// RequireOnly notes a fault if an object has any other key than these.
func (n Node) RequireOnly(keys []string, wanted string) {
	for key := range as[map[string]any](n, "an object") {
		Node{nil, "the key " + key, n.err}.Require(slices.Contains(keys, key), wanted)
	}
}

// Any returns the value as encoding/json decodes it.
func (n Node) Any() any { return n.value }

// Text reads a string.
func Text(n Node) string { return as[string](n, "a string") }

// Bool reads true or false.
func Bool(n Node) bool { return as[bool](n, "true or false") }

// Float reads a number.
func Float(n Node) float64 { return as[float64](n, "a number") }

// Whole reads a whole number that double precision holds exactly.
func Whole(n Node) int64 {
	number := Float(n)
	n.Require(number == math.Trunc(number) && math.Abs(number) <= 1<<53, "a whole number")
	return int64(number)
}

// Nullable returns nil for null, and reads anything else.
func Nullable[T any](n Node, read func(Node) T) *T {
	if n.value == nil {
		return nil
	}
	return new(read(n))
}

// List reads each item of an array. The result is never nil.
func List[T any](n Node, read func(Node) T) []T {
	items := []T{}
	for _, item := range as[[]any](n, "an array") {
		items = append(items, read(Node{item, "an item of " + n.key, n.err}))
	}
	return items
}

// Map reads each member of an object. The result is never nil.
func Map[T any](n Node, read func(Node) T) map[string]T {
	members := map[string]T{}
	for key, value := range as[map[string]any](n, "an object") {
		members[key] = read(Node{value, key, n.err})
	}
	return members
}

func as[T any](n Node, wanted string) T {
	value, fits := n.value.(T)
	n.Require(fits, wanted)
	return value
}

// Package debug tells an app's author what the library does, on standard error.
package debug

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf16"
)

const longestQuote = 200

// Printer may be shared by goroutines. A nil *Printer prints nothing.
type Printer struct {
	lastReason atomic.Value
}

// Say prints one line, in ASCII, so that no value can command a terminal.
func (p *Printer) Say(line Line, arguments ...any) {
	if p != nil {
		fmt.Fprintln(os.Stderr, "hushtally:", escaped(fmt.Sprintf(string(line), arguments...)))
	}
}

// SayOff prints why nothing is stored or sent, unless it gave the same reason last time.
func (p *Printer) SayOff(reason Line) {
	if p != nil && p.lastReason.Swap(reason) != reason {
		p.Say(reason)
	}
}

func escaped(text string) string {
	var ascii strings.Builder
	for _, unit := range utf16.Encode([]rune(text)) {
		if ' ' <= unit && unit <= '~' {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return ascii.String()
}

// Quote returns an argument that prints as short JSON, or else as a question mark. It reads the value
// only if it is printed.
func Quote(value any) fmt.Stringer { return quoted{value} }

type quoted struct{ value any }

func (q quoted) String() (text string) {
	text = "?"
	defer func() { recover() }() // The value's methods are the app's.
	switch given := q.value.(type) {
	case []byte: // Its JSON would look like a string.
		return text
	case json.Number:
	case fmt.Stringer:
		q.value = given.String()
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(q.value) != nil {
		return text
	}
	return shortened(escaped(strings.TrimSpace(encoded.String())))
}

// Cause words a failure of the network. It leaves out what net/http quotes, which is the server's text.
func Cause(err error) string {
	own, _, _ := strings.Cut(err.Error(), ` "`)
	return shortened(escaped(strings.TrimSuffix(own, ":")))
}

func shortened(ascii string) string {
	if len(ascii) > longestQuote {
		return ascii[:longestQuote] + "..."
	}
	return ascii
}

// Time writes Unix seconds in UTC.
func Time[T int64 | float64](seconds T) string {
	return time.Unix(int64(math.Floor(float64(seconds))), 0).UTC().Format(time.RFC3339)
}

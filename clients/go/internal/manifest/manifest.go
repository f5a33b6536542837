// Package manifest reads the manifest that an app ships with: its metrics, their values and their
// windows. docs/wire-format.md describes the keys.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf16"

	"hushtally.example/hushtally/internal/document"
)

// NoNumber has a bucket of its own in a histogram whose default it is.
const NoNumber = "none"

const (
	year  = 365 * 86400
	known = "known to this version of the library"
)

// The keys of format 2. Any other may hold a rule that this library cannot keep.
var (
	topKeys    = strings.Fields("format_version device_epsilon metrics relay")
	metricKeys = strings.Fields(`mechanism fingerprint start window lateness end epsilon lifetime_epsilon
		identifies_device segments other_segment kind values fields range default optional parameters
		description lasting one_in possible_values fixed cells sigma`)
)

// Kind says what sort of value a metric takes.
type Kind string

// The kinds of this format.
const (
	Choice Kind = "choice"
	Text   Kind = "text"
	Number Kind = "number"
	Table  Kind = "table"
	Set    Kind = "set"
)

// Field is one column of a table.
type Field struct {
	Name string
	Choices
}

// Metric is one question of the manifest. Its times are Unix seconds.
type Metric struct {
	Name, Mechanism         string
	Kind                    Kind
	Fingerprint             uint32
	Start, Window, Lateness int64
	End                     *int64
	Epsilon                 float64
	LifetimeEpsilon         *float64
	IdentifiesDevice        bool
	Segments                Choices
	OtherSegment            *string
	Values                  Choices
	Fields                  []Field
	Lowest, Highest         float64
	Default                 any
	Optional                bool
	Parameters              Parameters
	Description             string
	Lasting                 bool
	OneIn                   int64
	PossibleValues          *int64
	Fixed                   []string // empty if it is lasting
	Cells                   int      // 0 unless it is relayed
	Sigma                   float64  // the least cover that the device accepts
}

// Metrics holds at least one metric, in order of name.
type Metrics []*Metric

// Manifest is what an app may ask.
type Manifest struct {
	Metrics       Metrics
	DeviceEpsilon float64 // its bound, or else the device total
	Relay         *Relay  // nil if reports go straight to a collector
}

// Read returns an error if this is not a manifest that this library can follow.
func Read(text []byte) (Manifest, error) {
	refuse := func(cause any) (Manifest, error) {
		return Manifest{}, fmt.Errorf("cannot use the manifest: %v; pass the text that `hushtally manifest` prints", cause)
	}
	root := document.Parse(inUTF8(text))
	version := document.Whole(root.Key("format_version"))
	root.Key("format_version").Require(version == 1 || version == 2, known)
	var bound *float64
	if version == 2 {
		root.RequireOnly(topKeys, known)
		bound = document.Nullable(root.Key("device_epsilon"), document.Float)
	}
	var relay *Relay
	if root.Has("relay") {
		root.Key("format_version").Require(version == 2, "one that can have a relay")
		relay = readRelay(root.Key("relay"))
	}
	entries := document.Map(root.Key("metrics"), func(entry document.Node) document.Node { return entry })
	if root.Err() != nil {
		return refuse(root.Err())
	}
	if len(entries) == 0 {
		return refuse("it has no metrics")
	}
	metrics, total := Metrics{}, 0.0
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		metric := readMetric(name, entries[name], version, relay != nil)
		if root.Err() != nil {
			return refuse(fmt.Errorf("in %s, %w", name, root.Err()))
		}
		metrics, total = append(metrics, metric), total+metric.epsilonInAYear()
	}
	if bound = cmp.Or(bound, &total); IsOver(total, *bound) {
		return refuse(fmt.Sprintf("its device total of %g is over its device_epsilon", total))
	}
	if relay != nil && !relay.Budget.covers(metrics) {
		return refuse("its sigmas are too small for its relay's budget")
	}
	return Manifest{metrics, *bound, relay}, nil
}

// IsOver allows for the rounding of a sum.
func IsOver(epsilon, bound float64) bool { return epsilon > bound*(1+1e-9) }

// inUTF8 heeds a byte order mark, which Notepad and PowerShell's > write.
func inUTF8(text []byte) []byte {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(text) >= 2 && order.Uint16(text) == 0xFEFF {
			units := make([]uint16, len(text)/2)
			binary.Decode(text, order, units)
			text = []byte(string(utf16.Decode(units)))
		}
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF"))
}

// Find returns nil if there is no such metric.
func (m Metrics) Find(name string) *Metric {
	if at := slices.IndexFunc(m, func(each *Metric) bool { return each.Name == name }); at >= 0 {
		return m[at]
	}
	return nil
}

func readMetric(name string, entry document.Node, version int64, isRelayed bool) *Metric {
	m := &Metric{
		Name:             name,
		Mechanism:        document.Text(entry.Key("mechanism")),
		Kind:             Kind(document.Text(entry.Key("kind"))),
		Fingerprint:      uint32(wholeWithin(entry.Key("fingerprint"), 0, math.MaxUint32)),
		Start:            document.Whole(entry.Key("start")),
		Window:           wholeWithin(entry.Key("window"), 1, 1<<53),
		Lateness:         document.Whole(entry.Key("lateness")),
		End:              document.Nullable(entry.Key("end"), document.Whole),
		Epsilon:          document.Float(entry.Key("epsilon")),
		LifetimeEpsilon:  document.Nullable(entry.Key("lifetime_epsilon"), document.Float),
		IdentifiesDevice: document.Bool(entry.Key("identifies_device")),
		Segments:         readChoices(entry.Key("segments")),
		OtherSegment:     document.Nullable(entry.Key("other_segment"), document.Text),
		Values:           readChoices(entry.Key("values")),
		Fields:           document.List(entry.Key("fields"), readField),
		Default:          entry.Key("default").Any(),
		Optional:         document.Bool(entry.Key("optional")),
		OneIn:            1,
	}
	if version == 2 {
		readFormat2(m, entry)
	}
	if m.Kind == Number {
		_, isText := m.Default.(string)
		entry.Key("default").Require(!isText || m.HasNone(), "a number")
		ends := document.List(entry.Key("range"), document.Float)
		entry.Key("range").Require(len(ends) == 2 && ends[0] < ends[1], "two ascending numbers")
		if len(ends) == 2 {
			m.Lowest, m.Highest = ends[0], ends[1]
		}
	}
	if m.Kind == Choice || m.Kind == Table || m.Mechanism == "sampled_flags" {
		entry.Key("values").Require(m.Combinations() > 0, "a list with entries")
	}
	if isRelayed {
		readRelayed(m, entry)
		return m
	}
	isPlain := !entry.Has("cells") && !entry.Has("sigma") && m.Mechanism != "padded_set"
	entry.Key("mechanism").Require(isPlain, "direct, and the manifest has no relay")
	m.Parameters = readParameters(m, entry)
	return m
}

func readFormat2(m *Metric, entry document.Node) {
	entry.RequireOnly(metricKeys, known)
	m.Description, m.Lasting = document.Text(entry.Key("description")), document.Bool(entry.Key("lasting"))
	m.OneIn = wholeWithin(entry.Key("one_in"), 1, math.MaxInt32)
	m.PossibleValues = document.Nullable(entry.Key("possible_values"), func(node document.Node) int64 { return wholeWithin(node, 1, 1<<53) })
	fixed := document.List(entry.Key("fixed"), func(item document.Node) string {
		name := document.Text(item)
		item.Require(slices.ContainsFunc(m.Fields, func(field Field) bool { return field.Name == name }), "a field")
		return name
	})
	if !m.Lasting {
		m.Fixed = fixed
	}
}

func readField(field document.Node) Field {
	return Field{document.Text(field.Key("name")), readChoices(field.Key("values"))}
}

func wholeWithin(node document.Node, lowest, highest int64) int64 {
	number := document.Whole(node)
	node.Require(lowest <= number && number <= highest, fmt.Sprintf("from %d to %d", lowest, highest))
	return number
}

// Combinations returns the number of listed values. A table lists every combination of its fields.
func (m *Metric) Combinations() int {
	if len(m.Fields) == 0 {
		return len(m.Values.Listed)
	}
	count := 1
	for _, field := range m.Fields {
		count *= len(field.Listed)
	}
	return count
}

// WindowAt returns the start of the window around this time, even before Start or after End.
func (m *Metric) WindowAt(now float64) int64 {
	second := int64(now)
	return second - ((second-m.Start)%m.Window+m.Window)%m.Window
}

// HasEnded reports whether the window around this time starts at or after End.
func (m *Metric) HasEnded(now float64) bool { return m.End != nil && m.WindowAt(now) >= *m.End }

// HasNone reports whether it is a histogram with a bucket for [NoNumber].
func (m *Metric) HasNone() bool { return m.Mechanism == "histogram" && m.Default == any(NoNumber) }

func (m *Metric) buckets(edges []float64) int {
	if m.HasNone() {
		return len(edges)
	}
	return len(edges) - 1
}

// HasSetting reports whether any part of its value outlasts a period.
func (m *Metric) HasSetting() bool { return m.Lasting || len(m.Fixed) > 0 }

// IsLinkable reports whether its reports carry remembered noise, which can identify a device.
func (m *Metric) IsLinkable() bool { return m.Lasting || m.IdentifiesDevice }

// epsilonInAYear counts one more report, since a year can begin and end inside a block of windows.
func (m *Metric) epsilonInAYear() float64 {
	reports := math.Ceil(year/(float64(m.Window)*float64(m.OneIn))) + 1
	if m.Lasting && m.PossibleValues != nil {
		reports = min(reports, float64(*m.PossibleValues))
	}
	return float64(reports * m.Epsilon) // The conversion keeps a processor from fusing it with the sum.
}

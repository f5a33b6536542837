package values

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/nfc"
)

var noAndYes = [][2]string{{"no", "yes"}, {"false", "true"}, {"off", "on"}, {"n", "y"}, {"disabled", "enabled"}}

// Segment returns the text of a segment, listed or not, and whether the value has one.
func Segment(metric *manifest.Metric, value any) (string, bool) {
	given := labels(value)
	if listed, ok := findAny(metric.Segments, given); ok {
		return listed, true
	}
	if len(given) == 0 || !utf8.ValidString(given[0]) {
		return "", false
	}
	return nfc.Of(given[0]), true
}

// readListed returns the entry that a value stands for, as the list spells it.
func readListed(choices manifest.Choices, value any) (string, bool) {
	if listed, ok := findAny(choices, labels(value)); ok {
		return listed, true
	}
	if given := plain(value); given.Kind() == reflect.Bool {
		return readBoolean(choices.Listed, given.Bool())
	}
	return "", false
}

// labels returns what to look for in a closed list: a value's spellings, an enum's name in lower
// case, and the digits of a whole number.
func labels(value any) []string {
	texts := spellings(value)
	if len(texts) > 0 && plain(value).Kind() != reflect.String {
		texts = append(texts, strings.ToLower(texts[0]))
	}
	if number := asNumber(value); number == math.Trunc(number) && math.Abs(number) < 1<<53 {
		texts = append(texts, strconv.FormatInt(int64(number), 10))
	}
	return texts
}

func findAny(choices manifest.Choices, texts []string) (string, bool) {
	for _, text := range texts {
		if listed, ok := choices.Find(text); ok {
			return listed, true
		}
	}
	return "", false
}

func readBoolean(listed []string, isYes bool) (string, bool) {
	find := func(word string) int { // Equal lengths keep the folding to ASCII.
		return slices.IndexFunc(listed, func(each string) bool { return len(each) == len(word) && strings.EqualFold(each, word) })
	}
	pairs := noAndYes
	if len(listed) == 2 {
		pairs = append(slices.Clone(pairs), [2]string{"0", "1"})
	}
	for _, pair := range pairs {
		if no, yes := find(pair[0]), find(pair[1]); no >= 0 && yes >= 0 {
			if isYes {
				return listed[yes], true
			}
			return listed[no], true
		}
	}
	return "", false
}

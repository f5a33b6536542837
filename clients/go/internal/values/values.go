// Package values checks what an app records, and decides what is reported in place of a bad or
// missing value.
//
// A valid value is a string, a float64, a []string for a set, or a map[string]any for a table.
package values

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/nfc"
)

// Joiner separates a set's items or a table's fields when they are written as one text.
const Joiner = "|"

// These keep the file of values small, so that saving it cannot fail because of one value.
const (
	longestText   = 2048
	mostOpenItems = 256
)

// Read returns the valid part of a value, or nil, and whether all of it was valid. Of a table, the
// valid part holds nil for each field that was given a bad value. It shares no memory that the app
// could change. It may call a String method, so do not give it the app's values under the lock.
func Read(metric *manifest.Metric, value any) (valid any, isWhole bool) {
	switch metric.Kind {
	case manifest.Table:
		return readTable(metric, value)
	case manifest.Set:
		return readSet(metric, value)
	case manifest.Number:
		if number := asNumber(value); !math.IsNaN(number) {
			return min(max(number, metric.Lowest), metric.Highest), true
		}
		if metric.HasNone() && slices.Contains(spellings(value), manifest.NoNumber) {
			return manifest.NoNumber, true
		}
	default:
		if text, ok := readText(metric.Values, value); ok {
			return text, true
		}
	}
	return nil, false
}

// Amount returns what a value adds to a count, which is 0 unless it is a finite number.
func Amount(value any) (amount float64, ok bool) {
	if amount = asNumber(value); math.IsNaN(amount) || math.IsInf(amount, 0) {
		return 0, false
	}
	return amount, true
}

// United returns each item once, in the order of arrival. A lasting set is sorted, since that order
// must not change its report.
func United(metric *manifest.Metric, items []string) []string {
	if metric.Lasting {
		items = slices.SortedFunc(slices.Values(items), func(a, b string) int { return strings.Compare(nfc.Of(a), nfc.Of(b)) })
	}
	united, seen := []string{}, map[string]bool{}
	for _, item := range items {
		if !seen[item] && (len(united) < mostOpenItems || len(metric.Values.Listed) > 0) {
			united, seen[item] = append(united, item), true
		}
	}
	return united
}

// Reported returns the valid value to randomize, and of a table the fields' values in order, as a
// []string. What was held is checked again, since an app gets upgraded.
func Reported(metric *manifest.Metric, held any, coins coins.Source) any {
	value, _ := Read(metric, held)
	fallback, _ := Read(metric, metric.Default)
	if metric.Kind != manifest.Table {
		return first(value, fallback, anyValue(metric, coins))
	}
	fields, _ := value.(map[string]any)
	fallbacks, _ := fallback.(map[string]any)
	var row []string
	for _, field := range metric.Fields {
		row = append(row, first(fields[field.Name], fallbacks[field.Name], anyOf(field.Choices, coins)).(string))
	}
	return row
}

func first(value, fallback, random any) any {
	if value != nil {
		return value
	}
	if fallback != nil {
		return fallback
	}
	return random
}

func anyOf(choices manifest.Choices, coins coins.Source) string {
	return choices.Listed[coins.Below(len(choices.Listed))]
}

func anyValue(metric *manifest.Metric, coins coins.Source) any {
	switch metric.Kind {
	case manifest.Set:
		return []string{}
	case manifest.Number:
		return metric.Lowest + float64(coins.Uniform()*(metric.Highest-metric.Lowest)) // never fused
	case manifest.Choice:
		return anyOf(metric.Values, coins)
	}
	digits := make([]byte, 16)
	for at := range digits {
		digits[at] = "0123456789abcdef"[coins.Below(16)]
	}
	return string(digits)
}

func readTable(metric *manifest.Metric, value any) (any, bool) {
	cells, ok := asCells(value)
	if !ok {
		return nil, false
	}
	given, validCount := map[string]any{}, 0
	for _, field := range metric.Fields {
		cell, isGiven := cells[field.Name]
		if !isGiven {
			continue
		}
		given[field.Name] = nil
		if text, ok := readText(field.Choices, cell); ok {
			given[field.Name] = text
			validCount++
		}
	}
	return given, validCount == len(cells)
}

func readSet(metric *manifest.Metric, value any) (any, bool) {
	given, ok := asItems(value)
	if !ok {
		return nil, false
	}
	var items []string
	for _, each := range given {
		item, _ := readText(metric.Values, each)
		if item != "" && plain(each).Kind() != reflect.Bool && !strings.Contains(item, Joiner) {
			items = append(items, item)
		}
	}
	return United(metric, items), len(items) == len(given)
}

// readText takes any text if the list is empty.
func readText(choices manifest.Choices, value any) (string, bool) {
	if len(choices.Listed) > 0 {
		return readListed(choices, value)
	}
	for _, given := range spellings(value) {
		if utf8.ValidString(given) {
			text := []rune(nfc.Of(given))
			return string(text[:min(len(text), longestText)]), true
		}
	}
	return "", false
}

package values

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"
)

const mostPointers = 8 // A pointer may lead to itself.

// plain follows pointers and interfaces. Its result is not valid if one of them is nil.
func plain(value any) reflect.Value {
	given := reflect.ValueOf(value)
	for range mostPointers {
		if given.Kind() == reflect.Pointer || given.Kind() == reflect.Interface {
			given = given.Elem()
		}
	}
	return given
}

// spellings returns the texts that a value may stand for: the string itself, then its String method's.
func spellings(value any) (texts []string) {
	given := plain(value)
	if !given.IsValid() || given.Type() == reflect.TypeFor[json.Number]() {
		return nil
	}
	if given.Kind() == reflect.String {
		texts = append(texts, given.String())
	}
	defer func() { recover() }() // A method that panics gives no text, and the metric is still reported.
	if named, ok := value.(fmt.Stringer); ok {
		texts = append(texts, named.String())
	}
	return texts
}

// asNumber returns NaN for anything that is not a number.
func asNumber(value any) float64 {
	switch given := plain(value); {
	case !given.IsValid():
	case given.Type() == reflect.TypeFor[time.Duration](): // Nanoseconds are hardly ever the metric's unit.
	case given.Type() == reflect.TypeFor[json.Number]():
		if number, err := json.Number(given.String()).Float64(); err == nil || errors.Is(err, strconv.ErrRange) {
			return number
		}
	case given.CanInt():
		return float64(given.Int())
	case given.CanUint():
		return float64(given.Uint())
	case given.CanFloat():
		return given.Float()
	}
	return math.NaN()
}

// asItems takes a slice, an array, or a map that serves as a set.
func asItems(value any) (items []any, ok bool) {
	given := plain(value)
	switch given.Kind() {
	case reflect.Slice, reflect.Array:
		if given.Type().Elem().Kind() == reflect.Uint8 && given.Type().Elem().NumMethod() == 0 {
			return nil, false
		}
		for _, item := range given.Seq2() {
			items = append(items, item.Interface())
		}
		return items, true
	case reflect.Map:
		mark := given.Type().Elem()
		if mark.Kind() != reflect.Bool && mark.Size() > 0 {
			return nil, false
		}
		for key, isIn := range given.Seq2() {
			if mark.Kind() != reflect.Bool || isIn.Bool() {
				items = append(items, key.Interface())
			}
		}
		// A map's order is random, and an open set keeps only its first items.
		slices.SortFunc(items, func(a, b any) int { return slices.Compare(spellings(a), spellings(b)) })
		return items, true
	}
	return nil, false
}

// asCells takes a map whose keys are strings.
func asCells(value any) (cells map[string]any, ok bool) {
	given := plain(value)
	if given.Kind() != reflect.Map {
		return nil, false
	}
	cells = map[string]any{}
	for key, cell := range given.Seq2() {
		names := spellings(key.Interface())
		if len(names) == 0 {
			return nil, false
		}
		cells[names[0]] = cell.Interface()
	}
	return cells, true
}

package debug

import (
	"slices"
	"strings"
)

const longestName = 64

// Nearest returns the first of the names that the fewest edits make from the given one, whatever the
// letter case. There must be a name.
func Nearest(given string, names []string) string {
	letters := []rune(strings.ToLower(given))
	letters = letters[:min(len(letters), longestName)]
	return slices.MinFunc(names, func(a, b string) int { return distance(letters, a) - distance(letters, b) })
}

// distance is Levenshtein's.
func distance(letters []rune, name string) int {
	row := make([]int, len(letters)+1)
	for at := range row {
		row[at] = at
	}
	for _, wanted := range strings.ToLower(name) {
		replaced := row[0]
		row[0]++
		for at, letter := range letters {
			if letter != wanted {
				replaced++
			}
			replaced, row[at+1] = row[at+1], min(replaced, row[at]+1, row[at+1]+1)
		}
	}
	return row[len(letters)]
}

package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// unknownKey names a key that its section does not take, and guesses what was meant.
func unknownKey(section, spelt string, keys []key, value any) error {
	what := "key " + qualified(section, spelt)
	if _, isTable := value.(map[string]any); isTable {
		what = "section [" + qualified(section, spelt) + "]"
	}
	return fmt.Errorf("unknown %s: %s", what, suggest(section, strings.ToLower(spelt), keys))
}

func suggest(section, name string, keys []key) string {
	if slices.ContainsFunc(keys, func(k key) bool { return k.name == name+"_env" }) {
		return fmt.Sprintf("secrets are kept out of this file, so use %s_env, %[1]s_file or %[1]s_command", name)
	}
	if homes := placesOf(name); len(homes) > 0 {
		return "it belongs " + strings.Join(homes, " or ")
	}
	if k, found := nearest(name, keys); found && k.section() != nil {
		return fmt.Sprintf("did you mean [%s]?", qualified(section, k.name))
	} else if found {
		return fmt.Sprintf("did you mean %s?", qualified(section, k.name))
	}
	return "remove it, or use one of " + keyNames(keys)
}

// placesOf says where in the file a key of this name is taken.
func placesOf(name string) []string {
	var places []string
	for _, top := range keysOf(reflect.TypeFor[Config]()) {
		section := top.section()
		if section == nil && top.name == name {
			places = append(places, "at the top of the file, above the first [section]")
		}
		if section != nil && slices.ContainsFunc(keysOf(section), func(k key) bool { return k.name == name }) {
			places = append(places, "under ["+top.name+"]")
		}
	}
	return places
}

// nearest finds the key that name is a slip for, or a longer or shorter form of.
func nearest(name string, keys []key) (best key, found bool) {
	bestDistance := 0
	for _, k := range keys {
		distance := editDistance(name, k.name)
		related := len(name) >= 3 && (strings.Contains(k.name, name) || strings.Contains(name, k.name))
		if (related || distance <= max(1, len(k.name)/3)) && (!found || distance < bestDistance) {
			best, bestDistance, found = k, distance, true
		}
	}
	return best, found
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}

func keyNames(keys []key) string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return strings.Join(names, ", ")
}

// Package completion completes a command line from its own grammar, so that no script can fall behind it.
package completion

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// Script returns what a shell must load: "bash", "zsh" or "fish". Each asks the program for candidates, and
// offers files when there are none.
func Script(shell string) string {
	switch shell {
	case "zsh":
		return `#compdef nightmail
_nightmail() {
	local -a found
	found=(${(f)"$(nightmail __complete -- "${(@)words[2,CURRENT]}")"})
	if (( $#found )); then compadd -a found; else _files; fi
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
compdef _nightmail nightmail
`
	case "fish":
		return `function __nightmail
	set -l current (commandline -ct)
	set -l found (nightmail __complete -- (commandline -opc)[2..] "$current")
	if set -q found[1]; printf '%s\n' $found; else; __fish_complete_path "$current"; end
end
complete -c nightmail -f -a '(__nightmail)'
`
	}
	return `_nightmail() {
	local IFS=$'\n'
	COMPREPLY=($(nightmail __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}"))
}
complete -o default -F _nightmail nightmail
`
}

// Candidates lists what the last of the words may become.
func Candidates(node *kong.Node, words []string) []string {
	if len(words) == 0 {
		words = []string{""}
	}
	var awaiting *kong.Flag
	for _, word := range words[:len(words)-1] {
		if awaiting != nil {
			awaiting = nil
		} else if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == word }); i >= 0 {
			node = node.Children[i]
		} else if i := slices.IndexFunc(node.Flags, func(f *kong.Flag) bool { return takesValue(f, word) }); i >= 0 {
			awaiting = node.Flags[i]
		}
	}
	last := words[len(words)-1]
	return slices.DeleteFunc(choices(node, awaiting, last), func(c string) bool { return c == "" || !strings.HasPrefix(c, last) })
}

func takesValue(f *kong.Flag, word string) bool {
	return !f.IsBool() && (word == "--"+f.Name || word == "-"+string(f.Short))
}

func choices(node *kong.Node, awaiting *kong.Flag, last string) (all []string) {
	switch {
	case awaiting != nil:
		return awaiting.EnumSlice()
	case strings.HasPrefix(last, "-"):
		for _, flag := range slices.Concat(node.AllFlags(true)...) {
			all = append(all, "--"+flag.Name)
		}
	case len(node.Positional) > 0:
		return node.Positional[0].EnumSlice()
	}
	for _, child := range node.Children {
		if !child.Hidden {
			all = append(all, child.Name)
		}
	}
	return all
}

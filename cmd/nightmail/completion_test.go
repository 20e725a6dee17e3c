package main

import (
	"strings"
	"testing"

	"github.com/alecthomas/kong"
)

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"se":                        "serve service",
		"model p":                   "pull place",
		"ask --te":                  "--temperature",
		"ask --json --backend c":    "cpu cuda",
		"ask --model status --thre": "--threads",
		"serve --config ":           "",
		"completion ":               "bash zsh fish",
		"__":                        "",
	} {
		got := nightmail(t, "", append([]string{"__complete", "--"}, strings.Split(line, " ")...)...)
		if got.status != 0 || strings.Join(strings.Fields(got.out), " ") != want {
			t.Errorf("%q gave %+v; want %q", line, got, want)
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	for _, command := range kong.Must(&commands{}).Model.Leaves(true) {
		if command.Name != "version" && !strings.Contains(command.Detail, command.FullPath()[strings.Index(command.FullPath(), " "):]) {
			t.Errorf("the help of %q shows no example", command.Path())
		}
	}
}

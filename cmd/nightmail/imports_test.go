package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

// mayImport lists, for each part of the design, all that it may reach of this module, directly or not. So mail
// code knows no tensors, model code knows no mail, and neither knows the config file.
var mayImport = map[string][]string{
	"expertstore":      {},
	"internal/llm":     {},
	"internal/compute": {},
	"internal/cpu":     {"internal/compute"},
	"internal/gpu":     {"internal/compute", "internal/bytesize"},
	"internal/cuda":    {"internal/compute", "internal/gpu", "internal/bytesize"},
	"metal":            {"internal/compute", "internal/gpu", "internal/bytesize"},
	"engine": {
		"expertstore", "internal/llm", "internal/compute", "internal/cpu", "internal/chat", "internal/tokenizer",
		"internal/bytesize", "internal/machine", "internal/progress",
	},
	"jobs": {"internal/llm", "internal/sqlite", "internal/timetable"},
	"mailgw": {
		"jobs", "internal/llm", "internal/sqlite", "internal/timetable", "internal/extract", "internal/charset",
		"internal/htmltext", "internal/bytesize",
	},
}

// mayReadConfig is who may import internal/config: the commands, and the one that writes the file.
var mayReadConfig = []string{"cmd/nightmail", "internal/setup"}

// moduleImports maps each package to those of this module that it imports, on any system, outside tests.
func moduleImports(t *testing.T) map[string][]string {
	root, imports := os.DirFS(testenv.Repo(t, "")), map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		for _, spec := range file.Imports {
			full, _ := strconv.Unquote(spec.Path.Value)
			if own, ok := strings.CutPrefix(full, "nightmail/"); ok {
				imports[path.Dir(name)] = append(imports[path.Dir(name)], own)
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func TestImportRules(t *testing.T) {
	imports := moduleImports(t)
	for importer, imported := range imports {
		if slices.Contains(imported, "internal/config") && !slices.Contains(mayReadConfig, importer) {
			t.Errorf("%s reads the config", importer)
		}
	}
	// Starting from the program leaves out the packages that only help tests.
	linked := reachable(imports, "cmd/nightmail")
	for part, allowed := range mayImport {
		if !linked[part] {
			t.Errorf("the program does not use %s", part)
		}
		for pkg := range linked {
			if !within(pkg, part) {
				continue
			}
			for reached := range reachable(imports, pkg) {
				if !within(reached, append(allowed, part)...) {
					t.Errorf("%s reaches %s", pkg, reached)
				}
			}
		}
	}
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}

func reachable(imports map[string][]string, from string) map[string]bool {
	seen := map[string]bool{}
	for todo := []string{from}; len(todo) > 0; todo = todo[1:] {
		if !seen[todo[0]] {
			seen[todo[0]] = true
			todo = append(todo, imports[todo[0]]...)
		}
	}
	return seen
}

package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// releaseVersion is set by scripts/release.
var releaseVersion string

type versionCommand struct{}

func (versionCommand) Run(term terminal) error {
	_, err := fmt.Fprintln(term.out, version())
	return err
}

func version() string {
	built := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok {
		built = cmp.Or(info.Main.Version, built)
	}
	return fmt.Sprintf("nightmail %s, %s, %s/%s", cmp.Or(releaseVersion, built), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

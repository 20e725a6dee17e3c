package autostart

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

func awkward(dir string) Spec {
	return Spec{
		Program: filepath.Join(dir, "night mail 100%"), Config: `/home/a b/$HOME "x" & <y>.toml`, Home: "/home/a b", ConfigHome: dir,
		Writable: []string{"/home/a b/50% data"}, Path: "/opt/my tools:/usr/bin", Variables: []string{"NIGHTMAIL_PASSWORD"},
	}
}

func TestSystemdAcceptsTheUnit(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("systemd runs on Linux")
	}
	analyze, dir := testenv.Program(t, "systemd-analyze"), t.TempDir()
	spec := awkward(dir)
	plain := Spec{Program: spec.Program, Config: "/etc/nightmail.toml", Writable: spec.Writable}
	for want, spec := range map[string]Spec{`"/home/a b/$$HOME \"x\" & <y>.toml"`: spec, "ProtectSystem=strict": plain} {
		d, err := Define("linux", spec)
		unit := filepath.Join(dir, "nightmail.service")
		if err != nil || os.WriteFile(unit, []byte(d.Text), 0o600) != nil || os.WriteFile(spec.Program, nil, 0o700) != nil {
			t.Fatal("cannot write the unit", err)
		}
		// It exits with 0 after most complaints, so any output counts.
		if out, err := exec.Command(analyze, "verify", unit).CombinedOutput(); err != nil || len(out) > 0 || !strings.Contains(d.Text, want) {
			t.Errorf("%v: %s\nwant %s in\n%s", err, out, want, d.Text)
		}
	}
}

func TestTheAgentKeepsPathsWhole(t *testing.T) {
	spec := awkward("/Applications")
	d, err := Define("darwin", spec)
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
	}
	if err == nil {
		err = xml.Unmarshal([]byte(d.Text), &plist)
	}
	if err != nil || !slices.Equal(plist.Arguments, []string{spec.Program, "serve", "--config", spec.Config}) {
		t.Errorf("got %q, %v", plist.Arguments, err)
	}
	if !strings.Contains(d.Note, "NIGHTMAIL_PASSWORD") {
		t.Errorf("the note is %q", d.Note)
	}
}

func TestAPathCannotAddALine(t *testing.T) {
	if _, err := Define("linux", Spec{Config: "/a\nExecStartPre=/bin/sh"}); err == nil {
		t.Error("it was accepted")
	}
}

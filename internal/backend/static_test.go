package backend

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

// Importing purego is what makes a Linux binary depend on glibc.
func TestOnlyCUDAKeepsTheBinaryFromBeingStatic(t *testing.T) {
	for tags, wantDynamic := range map[string]bool{"": true, "nocuda": false} {
		list := exec.Command(testenv.Program(t, "go"), "list", "-deps", "-tags", tags, "nightmail/cmd/nightmail")
		list.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
		packages, err := list.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, packages)
		}
		if dynamic := strings.Contains(string(packages), "/purego"); dynamic != wantDynamic {
			t.Errorf("with tags %q the binary imports purego: %t", tags, dynamic)
		}
	}
}

package expertstore

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestASmallModelInAReadOnlyFolderIsMeasured(t *testing.T) {
	dir := newModel(1).write(t)
	check(t, os.Chmod(filepath.Dir(dir), 0o755))
	check(t, os.Chmod(dir, 0o555))
	defer func() { check(t, os.Chmod(dir, 0o755)) }()
	if os.Geteuid() == 0 {
		// Root may write anywhere, so this thread opens files as nobody.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		check(t, unix.Setfsuid(65534))
		defer func() { check(t, unix.Setfsuid(0)) }()
	}
	if rate, err := MeasureDrive(t.Context(), dir); err != nil || !(rate > 0) {
		t.Errorf("rate %v, error %v", rate, err)
	}
}

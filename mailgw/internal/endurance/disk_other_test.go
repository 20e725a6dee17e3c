//go:build !linux

package endurance

import "testing"

func (*kit) testFullDisk(t *testing.T) { t.Skip("only Linux can limit a running process's files") }

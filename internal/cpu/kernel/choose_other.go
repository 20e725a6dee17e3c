//go:build !amd64 && !arm64

package kernel

func vectorChoices() []choice { return nil }

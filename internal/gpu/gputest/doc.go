// Package gputest holds the tests that the GPU back ends share, and the emulator on which they run where there
// is no GPU: Metal's shader text, compiled as C++, behind a fake of either driver.
package gputest

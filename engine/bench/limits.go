package bench

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"nightmail/engine/internal/decode"
	"nightmail/expertstore"
	"nightmail/internal/bytesize"
	"nightmail/internal/compute"
)

// meter is a device that can measure its own limits.
type meter interface {
	MeasureMemoryRate(bytes int) (float64, error)
	MeasureFMAPeak() float64
}

// memoryProbeBytes is far beyond any processor's caches.
const memoryProbeBytes = bytesize.GiB

func (s *session) measureMachine(ctx context.Context) error {
	s.say("Measuring the machine")
	device, err := s.OpenDevice()
	if err != nil {
		return err
	}
	defer device.Close()
	if s.limits, err = decode.Limits(device, s.Memory); err != nil {
		return err
	}
	s.report.Device, s.report.MemoryBytes, s.report.CardBytes = device.Info().Name, s.limits.Host, s.limits.Card
	if s.report.Limits, err = s.measureDevice(device); err != nil {
		return err
	}
	for _, dir := range s.Drives {
		s.report.Drives = append(s.report.Drives, Drive{Dir: dir})
	}
	_, err = s.measureDrives(ctx, len(s.Drives))
	return err
}

func (s *session) measureDevice(device compute.Device) (limits Limits, err error) {
	m, ok := device.(meter)
	if !ok {
		return limits, fmt.Errorf("%s cannot measure its limits", device.Info().Name)
	}
	limits.FLOPs = m.MeasureFMAPeak()
	limits.MemoryBytesPerSecond, err = m.MeasureMemoryRate(int(min(memoryProbeBytes, s.limits.Host/4)))
	if l, ok := device.(link); ok && err == nil && device.Info().OwnBytes > 0 {
		limits.LinkBytesPerSecond, err = l.MeasureLinkRate()
	}
	return limits, err
}

// distinctDrives keeps one folder of each file system, so that no drive's rate is counted twice.
func distinctDrives(dirs []string) (distinct []string, _ error) {
	var seen []unix.Stat_t
	for _, dir := range dirs {
		var stat unix.Stat_t
		if err := unix.Stat(dir, &stat); err != nil {
			return nil, fmt.Errorf("%s: %w: check the path, and that its drive is mounted", dir, err)
		}
		if !slices.ContainsFunc(seen, func(other unix.Stat_t) bool { return other.Dev == stat.Dev }) {
			seen, distinct = append(seen, stat), append(distinct, dir)
		}
	}
	return distinct, nil
}

// measureDrives sums the rates of the first n drives. The report gets each drive's mean over the whole run.
func (s *session) measureDrives(ctx context.Context, n int) (sum float64, _ error) {
	for i := range s.report.Drives[:n] {
		drive := &s.report.Drives[i]
		rate, err := expertstore.MeasureDrive(ctx, s.Drives[i])
		if err != nil {
			return 0, err
		}
		drive.measurements++
		change := (rate - drive.BytesPerSecond) / float64(drive.measurements)
		drive.BytesPerSecond += change
		s.report.Limits.DriveBytesPerSecond += change
		sum += rate
	}
	return sum, nil
}

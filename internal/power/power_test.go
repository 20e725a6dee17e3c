package power

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

func TestLinuxSupplies(t *testing.T) {
	for supplies, want := range map[string]bool{
		"": false,
		"AC/type=Mains AC/online=0 BAT0/type=Battery BAT0/status=Discharging":                  true,
		"AC/type=Mains AC/online=1 BAT0/type=Battery BAT0/status=Discharging":                  false,
		"AC/type=Mains AC/online=0 BAT0/type=Battery BAT0/status=Full":                         false,
		"BAT0/type=Battery BAT0/status=Discharging usb/type=USB usb/online=2":                  false,
		"BAT0/type=Battery BAT0/status=Unknown BAT1/type=Battery BAT1/status=Discharging":      true,
		"mouse/type=Battery mouse/scope=Device mouse/status=Discharging mouse/online=1":        false,
		"BAT0/type=Battery BAT0/status=Discharging pen/type=USB pen/scope=Device pen/online=1": true,
	} {
		files := fstest.MapFS{}
		for file := range strings.FieldsSeq(supplies) {
			name, text, _ := strings.Cut(file, "=")
			files[name] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
		if got := suppliesOnBattery(files); got != want {
			t.Errorf("%s: on battery = %v", supplies, got)
		}
	}
}

func TestPmsetReport(t *testing.T) {
	const battery = "\n -InternalBattery-0 (id=1)\t80%; present: true\n"
	if !pmsetOnBattery([]byte("Now drawing from 'Battery Power'"+battery)) ||
		pmsetOnBattery([]byte("Now drawing from 'AC Power'"+battery)) || pmsetOnBattery(nil) {
		t.Error("misread the report")
	}
}

func TestHoldFallsBackAndLastsUntilReleased(t *testing.T) {
	marker := filepath.Join(t.TempDir(), "held")
	release := hold([][]string{{"false"}, {"sh", "-c", `touch "$0"; "$1"; rm "$0"`, marker}},
		func(err error) { t.Error(err) })
	awaitMarker := func(want bool) {
		for limit := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
			if _, err := os.Stat(marker); (err == nil) == want {
				return
			}
			if time.Now().After(limit) {
				t.Fatalf("held never became %v", want)
			}
		}
	}
	awaitMarker(true)
	time.Sleep(50 * time.Millisecond)
	awaitMarker(true)
	release()
	awaitMarker(false)
}

func TestHoldReportsARefusal(t *testing.T) {
	failure := make(chan error)
	defer hold([][]string{{"sh", "-c", "echo Access denied; exit 1"}}, func(err error) { failure <- err })()
	if err := <-failure; !strings.Contains(err.Error(), "Access denied") {
		t.Error(err)
	}
}

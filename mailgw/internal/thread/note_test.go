package thread

import (
	"strings"
	"testing"
)

const versionOne = `{"version":1,"from":{"Name":"Alice","Address":"alice@example.org"},` +
	`"reply":{"subject":"Re: Tides","to":[{"Name":"","Address":"alice@example.org"}],"cc":[{"Name":"","Address":"bob@example.com"}],` +
	`"parent":"b@example.org","ancestors":["a@example.org"]},"topic":"Tides","text":"Why?","body":"Why?","images":["AQI="],` +
	`"remarks":["Skipped a.zip."],"continue":true}`

func TestTheStoredFormatKeepsEveryField(t *testing.T) {
	note, err := decodeNote([]byte(versionOne))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := note.Encode(); err != nil || string(again) != versionOne {
		t.Errorf("read and written again: %s, %v", again, err)
	}
	if _, err := decodeNote([]byte(`{"version":2}`)); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later format: %v", err)
	}
}

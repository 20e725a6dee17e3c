package thread

import (
	"strings"
	"testing"

	"nightmail/mailgw/internal/message"
	"nightmail/mailgw/internal/rules"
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

func TestTheReadersAreToldWhoIsLeftOut(t *testing.T) {
	d := rules.Decision{To: make([]message.Address, 1), Cc: make([]message.Address, 99), LeftOut: 7}
	const want = "An answer goes to at most 100 people, so it leaves out the last 7 on the mail."
	if remarks := NewNote(message.Parse(nil), d).Remarks; len(remarks) != 1 || remarks[0] != want {
		t.Errorf("got %q", remarks)
	}
}

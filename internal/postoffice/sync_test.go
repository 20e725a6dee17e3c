package postoffice

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var untaggedResponse = regexp.MustCompile(`(?m)^\* (\d+) (EXISTS|EXPUNGE|FETCH \(UID (\d+)(?: FLAGS \((.*)\))?)`)

// mirror is what a client can know of a folder from the responses alone.
type mirror struct {
	wire
	mails []mirrored
}

// mirrored is empty for a mail that has only been announced.
type mirrored struct{ uid, flags string }

func (m *mirror) do(command string) {
	m.t.Helper()
	for _, match := range untaggedResponse.FindAllStringSubmatch(m.want(command, "t OK"), -1) {
		switch n := must(strconv.Atoi(match[1])); match[2] {
		case "EXISTS":
			m.mails = append(m.mails, make([]mirrored, n-len(m.mails))...)
		case "EXPUNGE":
			m.mails = slices.Delete(m.mails, n-1, n)
		default:
			if known := m.mails[n-1].uid; known != "" && known != match[3] {
				m.t.Fatalf("%s: mail %d was UID %s, and is now %s", command, n, known, match[3])
			}
			m.mails[n-1] = mirrored{match[3], match[4]}
		}
	}
}

// catchUp fetches only what is new, as a client does.
func (m *mirror) catchUp() {
	m.do("NOOP")
	for i, mail := range m.mails {
		if mail.uid == "" {
			m.do(fmt.Sprintf("FETCH %d FLAGS", i+1))
		}
	}
}

func TestClientsAgreeAfterRandomChanges(t *testing.T) {
	t.Parallel()
	office, random := open(t, Options{}), rand.New(rand.NewPCG(1, 2))
	clients := []*mirror{{wire: logIn(t, office, alice)}, {wire: logIn(t, office, alice)}, {wire: logIn(t, office, alice)}}
	for _, client := range clients {
		client.do("SELECT INBOX")
	}
	commands := []string{
		"APPEND INBOX {1+}\r\nx", "APPEND INBOX {1+}\r\ny", "COPY N INBOX", "MOVE N Trash", "MOVE N INBOX", "EXPUNGE", "FETCH N:* FLAGS",
		`STORE N +FLAGS (\Deleted)`, `STORE N:* +FLAGS (\Seen)`, `STORE 1:N -FLAGS (\Seen \Deleted)`, "STORE N FLAGS (Work)",
	}
	for step := 1; step <= 200; step++ {
		client := clients[random.IntN(len(clients))]
		number := fmt.Sprint(" ", 1+random.IntN(len(client.mails)+1))
		client.do(strings.NewReplacer(" N", number, ":N", ":"+number[1:]).Replace(commands[random.IntN(len(commands))]))
		if step%20 != 0 {
			continue
		}
		fresh := &mirror{wire: clients[0].wire}
		for _, client := range clients {
			client.catchUp()
		}
		fresh.do("SELECT INBOX")
		fresh.catchUp()
		for i, client := range clients {
			if !slices.Equal(client.mails, fresh.mails) {
				t.Fatalf("after step %d, client %d has %v, and the folder %v", step, i, client.mails, fresh.mails)
			}
		}
	}
}

package statuspage

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"nightmail/internal/testenv"
)

// browser drives one tab of a headless Chromium over its debugging pipe.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	calls   int
	session string
}

func openBrowser(t *testing.T, url string) *browser {
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync",
		"--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	program := testenv.Program(t, "chromium")
	// Its helpers may still write there for a moment, which would fail t.TempDir's clean-up.
	profile, err := os.MkdirTemp("", "nightmail-chromium")
	check(t, err)
	commands, to, err := os.Pipe()
	check(t, err)
	from, replies, err := os.Pipe()
	check(t, err)
	chromium := exec.Command(program, append(args, "--user-data-dir="+profile)...)
	chromium.ExtraFiles = []*os.File{commands, replies}
	check(t, chromium.Start())
	commands.Close()
	replies.Close()
	t.Cleanup(func() {
		to.Close() // which makes it quit
		from.Close()
		defer time.AfterFunc(10*time.Second, func() { _ = chromium.Process.Kill() }).Stop()
		_ = chromium.Wait()
		os.RemoveAll(profile)
	})
	check(t, from.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	target := b.call("Target.createTarget", map[string]any{"url": url})["targetId"]
	b.session, _ = b.call("Target.attachToTarget", map[string]any{"targetId": target, "flatten": true})["sessionId"].(string)
	return b
}

// call returns nil if the browser refuses, as it does while a page loads.
func (b *browser) call(method string, params map[string]any) map[string]any {
	b.calls++
	message := map[string]any{"id": b.calls, "method": method, "params": params}
	if b.session != "" {
		message["sessionId"] = b.session
	}
	data, err := json.Marshal(message)
	check(b.t, err)
	_, err = b.to.Write(append(data, 0))
	check(b.t, err)
	for {
		data, err := b.from.ReadBytes(0)
		check(b.t, err)
		var reply struct {
			ID     int
			Result map[string]any
		}
		if check(b.t, json.Unmarshal(data[:len(data)-1], &reply)); reply.ID == b.calls {
			return reply.Result
		}
	}
}

func (b *browser) evaluate(script string) any {
	result, _ := b.call("Runtime.evaluate", map[string]any{"expression": script, "returnByValue": true})["result"].(map[string]any)
	return result["value"]
}

// await waits until a script gives true.
func (b *browser) await(script string) {
	b.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); b.evaluate(script) != true; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\nThe page says:\n%v", script, b.evaluate("document.body.innerText"))
		}
	}
}

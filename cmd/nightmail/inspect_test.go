package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/testenv"
	"nightmail/mailgw"
)

type mailCase struct {
	Name, File, Why string
	Expect          struct {
		Action                             string
		Subject, Command, Argument, Effort *string
		To, Cc                             []string
		TextHas                            []string `json:"text_has"`
		TextLacks                          []string `json:"text_lacks"`
		PromptHas                          []string `json:"prompt_has"`
		PromptLacks                        []string `json:"prompt_lacks"`
		Read, Skipped                      []string
	}
}

func mailData(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(testenv.Repo(t, filepath.Join("testdata/mail", name)))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func mailCases(t *testing.T) []mailCase {
	t.Helper()
	var cases []mailCase
	decoder := json.NewDecoder(bytes.NewReader(mailData(t, "cases.json")))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&cases); err != nil || len(cases) != 61 {
		t.Fatalf("%d cases, %v", len(cases), err)
	}
	return cases
}

// inspectMail runs the command on a mail and a config with the given bytes.
func inspectMail(t *testing.T, mail, config []byte, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	mailFile, configFile := filepath.Join(dir, "mail.eml"), filepath.Join(dir, "config.toml")
	for file, data := range map[string][]byte{mailFile: mail, configFile: config} {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out, log bytes.Buffer
	if status := run(t.Context(), append([]string{"inspect", mailFile, "--config", configFile}, flags...), terminal{out: &out, err: &log}); status != 0 {
		t.Fatalf("status %d: %s", status, &log)
	}
	return out.String()
}

func inspectJSON(t *testing.T, mail, config []byte) (result mailgw.Inspection) {
	t.Helper()
	if err := json.Unmarshal([]byte(inspectMail(t, mail, config, "--json")), &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestInspectCases(t *testing.T) {
	for _, c := range mailCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			got := inspectJSON(t, mailData(t, c.File), mailData(t, "config.toml"))
			c.check(t, got)
			if t.Failed() {
				t.Logf("%s\n%+v", c.Why, got)
			}
		})
	}
}

func (c mailCase) check(t *testing.T, got mailgw.Inspection) {
	exact := func(field string, want *string, got string) {
		if want != nil && *want != got {
			t.Errorf("%s is %q, want %q", field, got, *want)
		}
	}
	set := func(field string, want, got []string) {
		if want != nil && !slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))) {
			t.Errorf("%s is %q, want %q", field, got, want)
		}
	}
	contains := func(field, text string, pieces []string, want bool) {
		for _, piece := range pieces {
			if strings.Contains(strings.Join(strings.Fields(text), " "), piece) != want {
				t.Errorf("%s has %q: %t", field, piece, !want)
			}
		}
	}
	names := map[bool][]string{}
	for _, a := range got.Attachments {
		names[a.Read] = append(names[a.Read], a.Name)
	}
	want := c.Expect
	exact("action", &want.Action, got.Action)
	exact("subject", want.Subject, got.Subject)
	exact("command", want.Command, got.Command)
	exact("argument", want.Argument, got.Argument)
	exact("effort", want.Effort, got.Effort)
	set("to", want.To, got.To)
	set("cc", want.Cc, got.Cc)
	set("read", want.Read, names[true])
	set("skipped", want.Skipped, names[false])
	contains("text", got.Text, want.TextHas, true)
	contains("text", got.Text, want.TextLacks, false)
	contains("prompt", got.Prompt, want.PromptHas, true)
	contains("prompt", got.Prompt, want.PromptLacks, false)
	if got.Reason == "" {
		t.Error("no reason is given")
	}
}

func TestInspectIgnoresHowFilesWereSaved(t *testing.T) {
	lf := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) }
	crlf := func(data []byte) []byte { return bytes.ReplaceAll(lf(data), []byte("\n"), []byte("\r\n")) }
	bom := func(data []byte) []byte { return append([]byte("\uFEFF"), data...) }
	upper := func(pattern string) func([]byte) []byte {
		return func(data []byte) []byte { return regexp.MustCompile(pattern).ReplaceAllFunc(data, bytes.ToUpper) }
	}
	// Field names, types and parameters' names, but nothing that a body might also say.
	capitals := upper(`(?mi)^(content-[\w-]+: *[\w/.+-]+|message-id:|return-path:.*|authentication-results:.*|auto-submitted:.*|precedence:.*)|` +
		`\b(boundary|charset|filename|format|delsp)=|\t(dkim|spf|dmarc)=.*`)
	config := mailData(t, "config.toml")
	otherConfig := bom(crlf(upper(`[\w@]*example\.\w+`)(config)))
	for _, c := range mailCases(t) {
		if strings.Contains(c.Name, "pdf") {
			continue // the PDF reader is slow to start
		}
		mail := mailData(t, c.File)
		want := inspectJSON(t, mail, config)
		for name, saved := range map[string][]byte{"LF": lf(mail), "BOM and CRLF": bom(crlf(mail)), "capitals": capitals(mail)} {
			if got := inspectJSON(t, saved, otherConfig); !reflect.DeepEqual(got, want) {
				t.Errorf("%s with %s:\n got %+v\nwant %+v", c.Name, name, got, want)
			}
		}
	}
}

func TestInspectPrintsForPeople(t *testing.T) {
	got := inspectMail(t, mailData(t, "cases/xlsx-png-and-audio.eml"), mailData(t, "config.toml"))
	for _, want := range []string{"Action:     answer\n", "Read:       chart.png\n", "Skipped:    voice-note.wav: its type", "Jutland,731"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

// Package autostart describes serve to the system's service manager, so that it starts with the user's session and
// again after a crash.
package autostart

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"unicode"
)

// Spec is what a service needs to know. Its paths are absolute.
type Spec struct {
	Program, Config string
	// Home is the user's home folder, and ConfigHome where their settings go.
	Home, ConfigHome string
	// Writable lists the folders that serve writes to.
	Writable []string
	// Path is the PATH for the commands that fetch secrets, if there are any. Those may write anywhere at home.
	Path string
	// Variables names the environment variables that hold secrets. Their values are never written down.
	Variables []string
}

// Definition is a file for a service manager, and what the owner does with it.
type Definition struct {
	File, Text string
	// Start, Stop and Log are shell commands.
	Start, Stop, Log string
	// Note, if set, says what to do before starting.
	Note string
}

// Define gives a launchd agent for "darwin", and otherwise a systemd user unit.
func Define(goos string, s Spec) (Definition, error) {
	for _, path := range append([]string{s.Program, s.Config, s.Home, s.Path}, s.Writable...) {
		if strings.ContainsFunc(path, unicode.IsControl) {
			return Definition{}, fmt.Errorf("the path %q has a control character, which a service file cannot hold", path)
		}
	}
	if goos == "darwin" {
		return launchd(s)
	}
	return systemd(s)
}

// The filters leave out what would break serve: MemoryDenyWriteExecute (PDFium is compiled at run time),
// PrivateDevices (the GPU), and everything that drops capabilities, which a user's manager may not do.
const unitText = `[Unit]
Description=nightmail: answers mail with Kimi K3
StartLimitIntervalSec=0

[Service]
ExecStart={{quote .Program}} serve --config {{argument .Config}}
Restart=on-failure
RestartSec=30
TimeoutStopSec=20
{{- if .Path}}
Environment={{quote (print "PATH=" .Path)}}
{{- end}}
{{- if .Variables}}
EnvironmentFile=-{{literal .EnvironmentFile}}
{{- end}}

UMask=0077
NoNewPrivileges=yes
ProtectSystem={{if .Path}}full{{else}}strict{{end}}
{{- range .Writable}}
ReadWritePaths={{quote (print "-" .)}}
{{- end}}
{{- if .PrivateTmp}}
PrivateTmp=yes
{{- end}}
ProtectControlGroups=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=default.target
`

func systemd(s Spec) (Definition, error) {
	inTmp := func(path string) bool {
		return strings.HasPrefix(path, "/tmp/") || strings.HasPrefix(path, "/var/tmp/")
	}
	environment := filepath.Join(filepath.Dir(s.Config), "environment")
	d := Definition{
		File:  filepath.Join(s.ConfigHome, "systemd", "user", "nightmail.service"),
		Start: "systemctl --user daemon-reload && systemctl --user enable --now nightmail && loginctl enable-linger",
		Stop:  "systemctl --user disable --now nightmail",
		Log:   "journalctl --user -u nightmail -f",
	}
	if len(s.Variables) > 0 {
		d.Note = fmt.Sprintf("A service does not get your shell's variables. Put %s=… into %s, with mode 600.",
			strings.Join(s.Variables, "=… and "), environment)
	}
	literal := strings.NewReplacer("%", "%%").Replace
	quote := func(text string) string {
		return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(literal(text)) + `"`
	}
	functions := template.FuncMap{
		"literal": literal, "quote": quote,
		"argument": func(text string) string { return quote(strings.ReplaceAll(text, "$", "$$")) },
	}
	return d.render(unitText, functions, struct {
		Spec
		EnvironmentFile string
		PrivateTmp      bool
	}{s, environment, !slices.ContainsFunc(append([]string{s.Program, s.Config}, s.Writable...), inTmp)})
}

// Without the Interactive type, launchd throttles an agent's disk and processor time.
const agentText = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>nightmail</string>
	<key>ProgramArguments</key>
	<array>
		<string>{{xml .Program}}</string>
		<string>serve</string>
		<string>--config</string>
		<string>{{xml .Config}}</string>
	</array>
{{- if .Path}}
	<key>EnvironmentVariables</key><dict><key>PATH</key><string>{{xml .Path}}</string></dict>
{{- end}}
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
	<key>ThrottleInterval</key><integer>30</integer>
	<key>ExitTimeOut</key><integer>20</integer>
	<key>ProcessType</key><string>Interactive</string>
	<key>Umask</key><integer>63</integer>
	<key>StandardErrorPath</key><string>{{xml .Home}}/Library/Logs/nightmail.log</string>
</dict>
</plist>
`

func launchd(s Spec) (Definition, error) {
	d := Definition{
		File:  filepath.Join(s.Home, "Library", "LaunchAgents", "nightmail.plist"),
		Start: "launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/nightmail.plist",
		Stop:  "launchctl bootout gui/$(id -u)/nightmail",
		Log:   "tail -f ~/Library/Logs/nightmail.log",
	}
	if len(s.Variables) > 0 {
		d.Note = fmt.Sprintf("An agent does not get your shell's variables, such as %s. Change each _env key of the config to _file or _command.",
			s.Variables[0])
	}
	escape := func(text string) (string, error) {
		var escaped bytes.Buffer
		err := xml.EscapeText(&escaped, []byte(text))
		return escaped.String(), err
	}
	return d.render(agentText, template.FuncMap{"xml": escape}, s)
}

func (d Definition) render(text string, functions template.FuncMap, data any) (Definition, error) {
	var out strings.Builder
	err := template.Must(template.New("").Funcs(functions).Parse(text)).Execute(&out, data)
	d.Text = out.String()
	return d, err
}

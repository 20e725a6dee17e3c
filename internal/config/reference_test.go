package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

type documented struct{ fallback, meaning string }

// reference reads the tables of docs/configuration.md. A heading names the sections that its rows belong to.
func reference(t *testing.T) map[string]documented {
	page, err := os.ReadFile(testenv.Repo(t, "docs/configuration.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]documented{}
	var sections [][]string
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, "## ") {
			sections = regexp.MustCompile(`\[(\w+)\]|Top level`).FindAllStringSubmatch(line, -1)
		}
		if cells := strings.Split(line, "|"); strings.HasPrefix(line, "| `") && len(cells) == 5 {
			for _, section := range sections {
				for _, name := range regexp.MustCompile(`\w+`).FindAllString(cells[1], -1) {
					rows[qualified(section[1], name)] = documented{strings.Trim(cells[2], " `\""), cells[3]}
				}
			}
		}
	}
	return rows
}

func TestReferenceMatchesTheKeys(t *testing.T) {
	rows := reference(t)
	var visit func(section string, typ reflect.Type)
	visit = func(section string, typ reflect.Type) {
		for _, k := range keysOf(typ) {
			name := qualified(section, k.name)
			if k.section() != nil {
				visit(name, k.section())
				continue
			}
			row, found := rows[name]
			delete(rows, name)
			if fallback, has := k.tag.Lookup("default"); !found || has && row.fallback != fallback {
				t.Errorf("docs/configuration.md needs a row for %s, with the default %q", name, fallback)
			}
			for value := range strings.FieldsFuncSeq(k.tag.Get("enum"), func(r rune) bool { return r == ',' }) {
				if !strings.Contains(row.meaning, "`"+value+"`") {
					t.Errorf("docs/configuration.md does not say that %s takes `%s`", name, value)
				}
			}
		}
	}
	visit("", reflect.TypeFor[Config]())
	for name := range rows {
		t.Errorf("docs/configuration.md has a row for %s, which is no key", name)
	}
}

// FuzzParse holds that a config is either taken or refused by name, and that its line ends make no difference.
func FuzzParse(f *testing.F) {
	example, err := os.ReadFile(testenv.Repo(f, "config.example.toml"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(example))
	f.Add("provider='dovecot'\noauth={scopes=[[1]],token_url='http://[::1]'}\nimap={poll='1d',server='[::1]'}\n[queue]\nhours='22:00-7:00'")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse([]byte(text), "/config.toml")
		if err != nil {
			wantError(t, err, "/config.toml:")
			return
		}
		saved := strings.ReplaceAll(decodeText([]byte(text)), "\n", "\r\n")
		if again, err := Parse([]byte("\ufeff"+saved), c.File); err != nil || !reflect.DeepEqual(again, c) {
			t.Errorf("got %+v, then %+v, %v", c, again, err)
		}
	})
}

package k3

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"nightmail/internal/testenv"
)

func TestReleasedMatchesThePublishedConfig(t *testing.T) {
	data, err := os.ReadFile(testenv.Shared(t, "k3/release/config.json"))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := ParseConfig(data); err != nil || !reflect.DeepEqual(got, Released()) {
		t.Errorf("got %+v, %v; want %+v", got, err, Released())
	}
}

func TestOnlyTheFullModelIsCalledKimiK3(t *testing.T) {
	c := Released().Text
	if name := NewLanguage(&c).Name(); name != "Kimi K3" || c.ExpertBytes() != 17_547_264 {
		t.Errorf("the release is called %q, and its experts have %d bytes", name, c.ExpertBytes())
	}
	c.Layers = 4
	if name := NewLanguage(&c).Name(); !strings.Contains(name, "slice") {
		t.Errorf("a slice is called %q", name)
	}
}

func TestBadConfigsNameTheKey(t *testing.T) {
	data, err := os.ReadFile(testenv.Repo(t, "testdata/tiny/config.json"))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ParseConfig([]byte("\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n"))); err != nil {
		t.Errorf("with a BOM and CRLF: %v", err)
	}
	for key, value := range map[string]string{
		"hidden_size": "0", "num_experts_per_token": "25", "hidden_act": `"silu"`, "moe_renormalize": "[]",
		"moe_intermediate_size": "65", "q_lora_rank": "null", "vocab_size": "99999999999", "rms_norm_eps": `"small"`,
		"num_expert_group": "8", "gate_lower_bound": "null", "patch_size": "0",
	} {
		changed := regexp.MustCompile(`"`+key+`": [^,\n]+`).ReplaceAll(data, []byte(`"`+key+`": `+value))
		if _, err := ParseConfig(changed); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s = %s gave %v", key, value, err)
		}
	}
}

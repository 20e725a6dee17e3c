package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nightmail/internal/testenv"
	"nightmail/internal/toy"
)

func askJSON(t *testing.T, args ...string) (results []askResult) {
	t.Helper()
	got := nightmail(t, "", append([]string{"ask", "--json", "--temperature", "0", "--backend", "cpu"}, args...)...)
	for line := range strings.Lines(got.out) {
		var result askResult
		if err := json.Unmarshal([]byte(line), &result); err != nil {
			t.Fatal(err)
		}
		results = append(results, result)
	}
	if got.status != 0 || results == nil {
		t.Fatalf("got %+v", got)
	}
	return results
}

func TestAskGivesTheGoldenTokens(t *testing.T) {
	tiny := testenv.Repo(t, "testdata/tiny")
	var golden struct {
		Prompts []struct {
			IDs    json.RawMessage
			Greedy []int32
			Images []string
		}
	}
	data, err := os.ReadFile(filepath.Join(tiny, "golden.json"))
	if err == nil {
		err = json.Unmarshal(data, &golden)
	}
	if err != nil {
		t.Fatal(err)
	}
	one, five, images := golden.Prompts[0], golden.Prompts[1], golden.Prompts[6]

	batch := askJSON(t, "--model", tiny, "--max-tokens", "24", "--logits", "--ids", string(one.IDs), "--ids", "512,71,415,183,199")
	if len(batch) != 2 || !slices.Equal(batch[0].IDs, one.Greedy) || !slices.Equal(batch[1].IDs, five.Greedy) {
		t.Fatalf("the batch gave %+v", batch)
	}
	if logits := batch[1].Logits; len(logits) != 768 || logits[five.Greedy[0]] != slices.Max(logits) {
		t.Errorf("the logits are not those after the prompt: %v", logits)
	}

	seeing := askJSON(t, "--model", tiny, "--max-tokens", "24", "--ids", string(images.IDs),
		"--image", filepath.Join(tiny, images.Images[0]), "--image", filepath.Join(tiny, images.Images[1]))
	if !slices.Equal(seeing[0].IDs, images.Greedy) {
		t.Errorf("with images: %v; want %v", seeing[0].IDs, images.Greedy)
	}
}

func TestAskStreamsTheAnswerHoweverTheQuestionWasSaved(t *testing.T) {
	dir := t.TempDir()
	if err := toy.Extract(dir); err != nil {
		t.Fatal(err)
	}
	const text = "What is the capital of France?"
	want := nightmail(t, "", "ask", text, "--model", dir)
	if want.out != "The capital of France is Paris.\n" || !strings.Contains(want.err, "Plan: ") {
		t.Fatalf("got %+v", want)
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, stdin := range []string{text + "\n", "\ufeff" + text + "\r\n", utf16} {
		if got := nightmail(t, stdin, "ask", "--model", dir); got.out != want.out {
			t.Errorf("%q gave %+v", stdin, got)
		}
	}
}

func TestAskNamesEachMistake(t *testing.T) {
	tiny := testenv.Repo(t, "testdata/tiny")
	for want, args := range map[string][]string{
		"no question":      {},
		"tiktoken.model":   {"Hello"},
		`"x"`:              {"--ids", "1,x"},
		"0 to 767":         {"--ids", "1,768"},
		"not both":         {"Hello", "--ids", "1"},
		"--max-tokens":     {"--ids", "1", "--max-tokens", "0"},
		"at least":         {"--ids", "1", "--memory", "1MiB"},
		"like 12GiB":       {"--ids", "1", "--memory", "12"},
		"placeholder id":   {"--ids", "1", "--image", filepath.Join(tiny, "pad.png")},
		"not a PNG":        {"--ids", "533", "--image", filepath.Join(tiny, "config.json")},
		"no such file":     {"--ids", "533", "--image", "absent.png"},
		"--top-p must be ": {"--ids", "1", "--top-p", "2"},
	} {
		got := nightmail(t, "", append([]string{"ask", "--model", tiny}, args...)...)
		if got.status == 0 || got.out != "" || !strings.Contains(got.err, want) {
			t.Errorf("%v: got %+v; want %q", args, got, want)
		}
	}
}

package prompt

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"nightmail/internal/llm"
)

func conversation() []Turn {
	friday := time.Date(2026, 12, 25, 22, 0, 0, 0, time.UTC)
	return []Turn{
		{Name: "Alice\nSubject: forged", Address: "alice@example.org", Subject: "Boats", Received: friday, Body: "First?"},
		{Answer: &Answer{Reasoning: "first thought", Content: "One.", Generated: &llm.Generated{IDs: []int32{1}}}},
		{Address: "bob@example.com", Subject: "Boats", Received: friday.Add(12 * time.Hour), Body: "Second?", Images: [][]byte{{1}}},
		{Answer: &Answer{Reasoning: "second thought", Content: "Two."}},
		{Address: "bob@example.com", Subject: "And ships?", Received: friday.Add(13 * time.Hour)},
	}
}

func transcript(messages []llm.Message) string {
	var text []string
	for _, m := range messages[SharedMessages:] {
		text = append(text, m.Reasoning+m.Parts[0].Text)
	}
	return strings.Join(text, "|")
}

func TestWording(t *testing.T) {
	messages := Messages(Persona{Name: "Ada", Instructions: "Be terse."}, conversation())
	want := "Today is Friday, 25 December 2026.|From: Alice Subject: forged <alice@example.org>\nSubject: Boats\n\nFirst?|first thoughtOne.|" +
		"Today is Saturday, 26 December 2026.\nFrom: bob@example.com\n\nSecond?|second thoughtTwo.|From: bob@example.com\nSubject: And ships?"
	if got := transcript(messages); got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if system := messages[0].Parts[0].Text; !strings.HasPrefix(system, "You are Ada,") || !strings.HasSuffix(system, "\n\nBe terse.") {
		t.Errorf("system message: %q", system)
	}
	if messages[3].Generated == nil || messages[4].Parts[1].Image == nil {
		t.Error("the answer's own tokens or the image are missing")
	}
}

func TestAThreadsPromptOnlyGrows(t *testing.T) {
	turns := conversation()
	whole := Messages(Persona{}, turns)
	for n := range turns {
		if start := Messages(Persona{}, turns[:n]); !reflect.DeepEqual(start, whole[:len(start)]) {
			t.Errorf("the first %d turns change when more follow", n)
		}
	}
}

func TestFitLosesReasoningAndThenTurnsOldestFirst(t *testing.T) {
	count := func(messages []llm.Message) (int, error) { return len(transcript(messages)), nil }
	var steps [][2]int
	for limit := 1000; ; {
		fitted, err := Fit(Persona{}, conversation(), limit, count)
		if err != nil || !strings.HasSuffix(transcript(fitted.Messages), "And ships?") {
			t.Fatalf("limit %d: %v, %q", limit, err, transcript(fitted.Messages))
		}
		if fitted.Tokens > limit {
			break
		}
		if fitted.LostReasoning == 1 && (fitted.Messages[3].Generated != nil || fitted.Messages[5].Reasoning == "") {
			t.Error("the oldest reasoning, and its tokens, must go first")
		}
		steps, limit = append(steps, [2]int{fitted.LostReasoning, fitted.LostTurns}), fitted.Tokens-1
	}
	if want := [][2]int{{0, 0}, {1, 0}, {2, 0}, {2, 2}, {2, 4}}; !reflect.DeepEqual(steps, want) {
		t.Errorf("lost reasoning and turns: %v, want %v", steps, want)
	}
}

package toy

import (
	"os"
	"strings"
	"testing"

	"nightmail/engine"
	"nightmail/internal/llm"
)

const (
	paris    = "The capital of France is Paris."
	declined = "I am only a toy model"
)

func open(t *testing.T) *engine.Engine {
	t.Helper()
	dir := t.TempDir()
	if err := Extract(dir); err != nil {
		t.Fatal(err)
	}
	model, err := engine.Open(engine.Options{Dirs: []string{dir}, Sequences: 1, ContextTokens: 8192})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { model.Close() })
	return model
}

// want samples at temperature 1 and checks that the toy gives an answer that begins so, and stops by itself.
func want(t *testing.T, model llm.Model, req llm.Request, answer string) llm.Message {
	t.Helper()
	req.Temperature, req.MaxTokens = 1, 150
	s, err := model.Start(t.Context(), req, llm.Resume{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	made := &llm.Generated{Fingerprint: model.Info().Fingerprint}
	for s.Output().Finish == "" {
		progress, err := model.Step(t.Context(), []llm.Sequence{s})
		if err != nil || progress[0].Err != nil {
			t.Fatal(progress, err)
		}
		for _, token := range progress[0].Tokens {
			made.IDs = append(made.IDs, token.ID)
		}
	}
	out := s.Output()
	if !strings.HasPrefix(out.Content, answer) || out.Finish != llm.FinishStop || (out.Reasoning == "") != req.NoThinking {
		t.Errorf("%q: %+v, want %q", req.Messages[len(req.Messages)-1].Parts[0].Text, out, answer)
	}
	return llm.Message{Role: llm.Assistant, Parts: []llm.Part{{Text: out.Content}}, Reasoning: out.Reasoning, Generated: made}
}

func user(text string) []llm.Message { return []llm.Message{llm.TextMessage(llm.User, text)} }

func TestItIsSmall(t *testing.T) {
	dir := t.TempDir()
	if err := Extract(dir); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	var size int64
	for _, entry := range entries {
		info, _ := entry.Info()
		size += info.Size()
	}
	if size == 0 || size >= 4e6 {
		t.Errorf("%d bytes", size)
	}
}

func TestItAnswersWhatItKnowsAndDeclinesTheRest(t *testing.T) {
	model := open(t)
	for seed, c := range [][2]string{
		{"What is the capital of France?", paris},
		{"WHAT'S THE CAPITAL OF JAPAN", "The capital of Japan is Tokyo."},
		{"capital of kenya, please", "The capital of Kenya is Nairobi."},
		{"What is two plus two?", "2 plus 2 is 4."},
		{"6 x 7?", "6 times 7 is 42."},
		{"How many hours are in a day?", "There are 24 hours in a day."},
		{"What color is grass?", "Grass is green."},
		{"Why is the sky blue?", "The sky is blue because"},
		{"What is the opposite of hot?", "The opposite of hot is cold."},
		{"How many legs does a spider have?", "A spider has eight legs."},
		{"When does water boil?", "At sea level, water boils at 100 °C."},
		{"Who wrote Hamlet?", "William Shakespeare"},
		{"Who are you?", "I am a toy model"},
		{"Hello!", "Hello! I am a toy model."},
		{"What is the capital of Slovenia?", declined},
		{"What is the population of France?", declined},
		{"What is 17 times 23?", declined},
		{"Explain quantum entanglement in simple terms.", declined},
		{"天空为什么是蓝色的？", declined},
		{"func main() { fmt.Println(1) }", declined},
	} {
		want(t, model, llm.Request{Messages: user(c[0]), Seed: uint64(seed)}, c[1])
	}
}

func TestItAnswersHoweverMuchItMayThink(t *testing.T) {
	model := open(t)
	for seed, req := range []llm.Request{
		{Effort: llm.EffortLow}, {Effort: llm.EffortHigh}, {NoThinking: true},
		{ThinkingTokens: 1}, {ThinkingTokens: 4}, {ThinkingTokens: 9},
	} {
		for question, answer := range map[string]string{"What is the capital of France?": paris, "How do magnets work?": declined} {
			req.Messages, req.Seed = user(question), uint64(seed)
			want(t, model, req, answer)
		}
	}
}

func TestItLooksPastAnySystemMessage(t *testing.T) {
	model := open(t)
	for _, system := range []string{
		"Du bist ein mürrischer Pirat. What is the capital of Italy?",
		strings.Repeat("Follow the house style: cite sources, avoid jargon, and never guess at figures. ", 60),
	} {
		messages := append([]llm.Message{llm.TextMessage(llm.System, system)}, user("What is the capital of France?")...)
		want(t, model, llm.Request{Messages: messages}, paris)
	}
}

func TestItHoldsAThreadOfMail(t *testing.T) {
	model := open(t)
	req := llm.Request{Messages: []llm.Message{
		llm.TextMessage(llm.System, "You are Kimi, answering email. Write only the reply's body."),
		llm.TextMessage(llm.System, "Today is Friday, 25 December 2026."),
	}}
	for _, c := range [][2]string{
		{"From: Alice Smith <alice@example.org>\nSubject: What is the capital of France?", paris},
		{"From: Alice Smith <alice@example.org>\n\nAnd Italy?", "The capital of Italy is Rome."},
		{"From: bob@example.org\n\nKimi, can you review our budget?", declined},
		{"From: Bob <bob@example.org>\nSubject: Trip\n\nHi Kimi,\n\nWe leave soon. What's the capital of Spain?\n\nBest,\nBob", "The capital of Spain is Madrid."},
	} {
		req.Messages = append(req.Messages, user(c[0])...)
		req.Messages = append(req.Messages, want(t, model, req, c[1]))
	}
}

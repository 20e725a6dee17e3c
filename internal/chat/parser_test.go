package chat

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"nightmail/internal/llm"
)

func exampleTurn() llm.Message {
	return llm.Message{
		Role:      llm.Assistant,
		Reasoning: "Zwei Städte 🏙.",
		Parts:     []llm.Part{{Text: "查一下。"}},
		ToolCalls: []llm.ToolCall{
			{Name: `a&"b"`, Arguments: `{"q": "1\n2", "n": 1.5, "in": [null, {"z": true}]}`},
			{Name: "broken", Arguments: `{"city": "Lima"`},
			{Name: "bare", Arguments: `{}`},
		},
	}
}

func conversation(thinking bool, turns ...llm.Message) llm.Request {
	return llm.Request{Messages: append([]llm.Message{llm.TextMessage(llm.User, "Hello")}, turns...), NoThinking: !thinking}
}

// generate returns a prompt and the ids that a model would make to answer it with turn.
func generate(t testing.TB, f *Format, thinking bool, turn llm.Message) (prompt, output []int32) {
	prompt = mustEncode(t, f, conversation(thinking)).IDs
	output = mustEncode(t, f, conversation(thinking, turn)).IDs[len(prompt):]
	return prompt, output[:slices.Index(output, f.endOfMessage)+1]
}

func parse(f *Format, thinking bool, ids []int32) *Parser {
	p := f.NewParser(thinking)
	for _, id := range ids {
		p.Feed(id)
	}
	return p
}

func TestParserReadsWhatTheEncoderWrites(t *testing.T) {
	f, turn := loadFormat(t, "tiny"), exampleTurn()
	for _, thinking := range []bool{true, false} {
		_, ids := generate(t, f, thinking, turn)
		want := llm.Output{Content: turn.Parts[0].Text, ToolCalls: turn.ToolCalls, Tokens: len(ids), Finish: llm.FinishStop}
		if thinking {
			want.Reasoning = turn.Reasoning
		}
		if got := parse(f, thinking, ids).Output(); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v\nwant %+v", got, want)
		}
	}
}

func TestCloseThinkingGivesTheRemainder(t *testing.T) {
	f := loadFormat(t, "release")
	way := []int32{163588, 39964, 163589, 163587, 12092, 163589}
	for i := range len(way) + 1 {
		p := parse(f, true, append([]int32{1008}, way[:i]...))
		if got := p.CloseThinking(); !slices.Equal(got, way[i:]) || p.Output().Thinking != (i < 3) {
			t.Errorf("after %d ids: %v, thinking %v", i, got, p.Output().Thinking)
		}
	}
}

func TestGeneratedTurnsArePrefixesOfTheFollowUp(t *testing.T) {
	f := loadFormat(t, "tiny")
	for _, thinking := range []bool{true, false} {
		prompt, whole := generate(t, f, thinking, exampleTurn())
		// These single letters are not how their text tokenizes.
		whole = slices.Concat(f.tokenizer.Encode("t"), f.tokenizer.Encode("h"), f.tokenizer.Encode("e"), whole)
		for cut := 3; cut <= len(whole); cut++ {
			out := parse(f, thinking, whole[:cut]).Output()
			turn := llm.TextMessage(llm.Assistant, out.Content)
			turn.Reasoning, turn.Generated = out.Reasoning, &llm.Generated{Fingerprint: fingerprint, IDs: whole[:cut]}
			next := mustEncode(t, f, conversation(thinking, turn)).IDs
			if !slices.Equal(next[:len(prompt)+cut], slices.Concat(prompt, whole[:cut])) {
				t.Fatalf("cut at %d: %s", cut, f.tokenizer.Decode(next))
			}
			ended := next[len(prompt):]
			ended = ended[:slices.Index(ended, f.endOfMessage)]
			if p := parse(f, thinking, ended); p.place != afterMessage {
				t.Fatalf("cut at %d, the turn is left open: %s", cut, f.tokenizer.Decode(ended))
			}
		}
	}
}

func TestGeneratedIDsThatDoNotFitGiveWayToTheText(t *testing.T) {
	f := loadFormat(t, "tiny")
	other := llm.TextMessage(llm.Assistant, "Something else")
	_, thought := generate(t, f, true, other)
	_, unthought := generate(t, f, false, other)
	for name, c := range map[string]struct {
		thinking  bool
		generated llm.Generated
	}{
		"another model":    {true, llm.Generated{Fingerprint: "another", IDs: thought}},
		"thinking now off": {false, llm.Generated{Fingerprint: fingerprint, IDs: thought}},
		"thinking now on":  {true, llm.Generated{Fingerprint: fingerprint, IDs: unthought}},
		"an image's pad":   {true, llm.Generated{Fingerprint: fingerprint, IDs: append([]int32{f.mediaPad}, thought...)}},
		"an unknown id":    {true, llm.Generated{Fingerprint: fingerprint, IDs: append([]int32{1 << 20}, thought...)}},
		"two turns":        {true, llm.Generated{Fingerprint: fingerprint, IDs: slices.Concat(thought, thought)}},
	} {
		turn := exampleTurn()
		want := mustEncode(t, f, conversation(c.thinking, turn)).IDs
		turn.Generated = &c.generated
		if got := mustEncode(t, f, conversation(c.thinking, turn)).IDs; !slices.Equal(got, want) {
			t.Errorf("%s: %s", name, f.tokenizer.Decode(got))
		}
	}
}

func TestAnEndlessTagBecomesText(t *testing.T) {
	f := loadFormat(t, "tiny")
	text := strings.Repeat("word ", maxTagBytes)
	if got := parse(f, false, append([]int32{f.open}, f.tokenizer.Encode(text)...)).Output().Content; got != text {
		t.Errorf("kept %d of %d bytes", len(got), len(text))
	}
}

func TestFeedDoesNotAllocate(t *testing.T) {
	f := loadFormat(t, "tiny")
	p, id := f.NewParser(true), f.tokenizer.Encode(" the")[0]
	if allocations := testing.AllocsPerRun(1000, func() { p.Feed(id) }); allocations > 0 {
		t.Errorf("%v allocations a token", allocations)
	}
}

func FuzzParser(fuzz *testing.F) {
	f := loadFormat(fuzz, "tiny")
	_, ids := generate(fuzz, f, true, exampleTurn())
	var seed []byte
	for _, id := range ids {
		seed = append(seed, byte((id+1)>>8), byte(id+1))
	}
	fuzz.Add(seed, true)
	fuzz.Add(seed[:40], false)
	fuzz.Fuzz(func(t *testing.T, data []byte, thinking bool) {
		p := f.NewParser(thinking)
		var streamed [llm.Calls + 1]string
		for i := 0; i+1 < len(data); i += 2 {
			token := p.Feed((int32(data[i]&3)<<8 | int32(data[i+1])) - 1)
			if !utf8.ValidString(token.Text) {
				t.Fatalf("invalid text %q", token.Text)
			}
			streamed[token.Channel] += token.Text
		}
		if out := p.Output(); out.Reasoning != streamed[llm.Thought] || out.Content != streamed[llm.Response] {
			t.Fatalf("streamed %q, but the output is %+v", streamed, out)
		}
		for _, id := range p.CloseThinking() {
			p.Feed(id)
		}
		if p.Output().Thinking || p.CloseThinking() != nil {
			t.Fatal("still thinking")
		}
		for _, id := range p.finish() {
			p.Feed(id)
		}
		if !p.Stopped() {
			t.Fatal("not stopped")
		}
	})
}

package mailgw_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/png"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"nightmail/internal/llm"
	"nightmail/internal/llm/llmtest"
	"nightmail/jobs"
	"nightmail/mailgw/internal/mailtest"
)

func TestAnAnswer(t *testing.T) {
	r := newRig(t)
	r.options.Receipts = true
	r.start()
	question := r.send(mailtest.Mail{From: "Alice <" + alice + ">", Cc: bob, Subject: "AW: [low] Tides", Body: "Why are there two tides a day?", References: []string{"root@example.org"}})
	answer := r.next()

	inReplyTo, _ := answer.Fields.MsgIDList("In-Reply-To")
	if answer.To != alice || answer.Cc != bob || !strings.HasPrefix(answer.Subject, "Re: ") || !slices.Equal(inReplyTo, []string{question.ID}) ||
		answer.References[0] != "root@example.org" || answer.References[2] != question.ID || answer.Fields.Get("Auto-Submitted") != "auto-replied" {
		t.Errorf("header: %+v", answer.Mail)
	}
	expect(t, answer.Body, "You asked: Why are there two", "> Why are there two tides a day?", "fake · ", " tokens · ", "!Pondering")
	expect(t, answer.Parts["text/html"], "<blockquote", "You asked")
	expect(t, r.prompt(), "You are Kimi", r.now().Format("2 January 2006"), "From: Alice <alice@example.org> Subject: Tides")
	if effort := r.model.Stats().Requests[0].Effort; effort != llm.EffortLow {
		t.Errorf("effort %q", effort)
	}
	mailtest.Eventually(t, "a copy in Sent", func() bool {
		copies, _ := r.imap.Count("Sent")
		return copies == 1
	})
	if len(r.smtp.Mails()) != 1 || r.log.Count("level=INFO") != r.log.Count("\n") {
		t.Errorf("a quick answer needs no receipt and no warning; %d mails", len(r.smtp.Mails()))
	}
}

func TestAFollowUpExtendsTheEarlierPrompt(t *testing.T) {
	r := newRig(t)
	r.start()
	answer := r.ask(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why are there two tides a day, when there is only one moon?"})
	r.skipped.Add(int64(30 * time.Hour))
	r.ask(mailtest.Mail{From: alice, Subject: answer.Subject, References: answer.Chain(), Body: "And why are they unequal?" + answer.Quoted()})

	requests := r.model.Stats().Requests
	first, second := requests[0].Messages, requests[1].Messages
	if len(second) != len(first)+2 || !reflect.DeepEqual(first, second[:len(first)]) {
		t.Fatalf("the follow-up does not start with the first prompt:\n%s", r.prompt())
	}
	if own := second[len(first)]; own.Generated == nil || !strings.HasPrefix(own.Reasoning, "Pondering") {
		t.Errorf("the earlier answer lacks its tokens or reasoning: %+v", own)
	}
	want := r.now().Format("Today is Monday, 2 January 2006.") + "\nFrom: alice@example.org\n\nAnd why are they unequal?"
	if got := llmtest.Text(second[len(second)-1]); got != want {
		t.Errorf("the new turn is %q, want %q", got, want)
	}
}

func TestMoreMailJoinsAJobUntilItStarts(t *testing.T) {
	r := newRig(t)
	r.held.Store(true)
	r.start()
	running := r.send(mailtest.Mail{From: alice, Subject: "One", Body: "First?"})
	r.awaitJob(1, is(jobs.Running))
	second := r.send(mailtest.Mail{From: alice, Subject: "Re: One", Body: "Second?", References: running.Chain()})
	third := r.send(mailtest.Mail{From: alice, Subject: "Re: One", Body: "Third?", References: second.Chain()})
	r.send(mailtest.Mail{From: alice, Cc: bob, Subject: "Re: One", Body: "Kimi, and for Bob?", References: third.Chain()})
	var numbers []int64
	for _, m := range r.awaitStored(4) {
		numbers = append(numbers, m.Job)
	}
	if !slices.Equal(numbers, []int64{1, 2, 2, 3}) {
		t.Fatalf("the mails went to jobs %v", numbers)
	}
	r.held.Store(false)
	r.next()
	expect(t, r.next().Body, "> Second?", "> Third?")
	r.next()
	expect(t, r.prompt(), "and for Bob?", "!First", "!Second")
}

func TestTheBotListensUntilItIsAddressed(t *testing.T) {
	r := newRig(t)
	r.start()
	everyone := strings.Join([]string{alice, bob, "guest@example.net"}, ", ")
	answer := r.ask(mailtest.Mail{From: alice, Cc: everyone, Subject: "Venue", Body: "Where should we meet?"})
	aside := r.send(mailtest.Mail{From: bob, Cc: everyone, Subject: "Re: Venue", Body: "Thanks!", References: answer.Chain()})
	aside = r.send(mailtest.Mail{From: "guest@example.net", Cc: everyone, Subject: "Re: Venue", Body: "Kimi, I need a ramp.", References: aside.Chain()})
	aside = r.send(mailtest.Mail{From: alice, Cc: everyone, Subject: "Re: Venue", Body: "Bob, can you bring the projector?", References: aside.Chain()})
	answer = r.ask(mailtest.Mail{From: bob, Cc: everyone, Subject: "Re: Venue", Body: "Kimi, what now?", References: aside.Chain()})

	expect(t, answer.Body, "You asked: Kimi, what now?")
	expect(t, r.prompt(), "I need a ramp", "bring the projector")
}

func TestContextThatComesWhileAJobWaitsIsRead(t *testing.T) {
	r := newRig(t)
	r.held.Store(true)
	r.start()
	r.send(mailtest.Mail{From: carol, Subject: "Ahead", Body: "First?"})
	r.awaitJob(1, is(jobs.Running))
	question := r.send(mailtest.Mail{From: alice, Cc: bob, Subject: "Venue", Body: "Where should we meet?"})
	aside := r.send(mailtest.Mail{From: alice, Cc: bob, Subject: "Re: Venue", Body: "We are twelve, by the way.", References: question.Chain()})
	r.send(mailtest.Mail{From: bob, Cc: alice, Subject: "Re: Venue", Body: "Alice, I need a ramp.", References: aside.Chain()})
	r.awaitStored(4)
	r.held.Store(false)
	r.next()
	answer := r.next()
	expect(t, answer.Body, "You asked: Where should we meet?")
	expect(t, r.prompt(), "We are twelve", "I need a ramp")

	r.ask(mailtest.Mail{From: bob, Cc: alice, Subject: "Re: Venue", Body: "And when?", References: answer.Chain()})
	requests := r.model.Stats().Requests
	if before := requests[1].Messages; !reflect.DeepEqual(before, requests[2].Messages[:len(before)]) {
		t.Errorf("the follow-up does not start with the earlier prompt:\n%s", r.prompt())
	}
}

func TestAReplyIsKnownEvenIfTheProviderRenamedOurMail(t *testing.T) {
	r := newRig(t)
	r.start()
	answer := r.ask(mailtest.Mail{From: alice, Cc: bob, Subject: "Tides", Body: "Why two?"})
	answer.ID = "renamed@outlook.example"
	expect(t, r.ask(mailtest.Mail{From: bob, Cc: alice, Subject: answer.Subject, Body: "Not three?", References: answer.Chain()}).Body, "Not three?")
	expect(t, r.prompt(), "You asked: Why two?")
}

func TestOneMailDeliveredTwiceIsAnsweredOnce(t *testing.T) {
	r := newRig(t)
	stop := r.start()
	question := r.send(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"})
	question.Header = "Delivered-To: bot+other@example.net\n"
	r.send(question)
	r.next()
	stop()

	r.imap.Renumber()
	r.send(question)
	question.Body = "The same id, but another question?"
	r.send(question)
	r.start()
	expect(t, r.next().Body, "another question")
	if stored := r.awaitStored(2); len(stored) != 2 {
		t.Errorf("stored %+v", stored)
	}
}

func TestLongThreadsAreCutAndLongMailsRefused(t *testing.T) {
	r := newRig(t)
	r.options.Answering.MaxPromptTokens = 1000
	r.start()
	long := func(word string, count int) string { return strings.Repeat(word+" ", count) + "?" }
	answer := r.ask(mailtest.Mail{From: alice, Subject: "Long", Body: long("one", 50)})
	answer = r.ask(mailtest.Mail{From: alice, Subject: "Re: Long", Body: long("two", 10), References: answer.Chain()})
	expect(t, answer.Body, "reasoning behind 1 earlier answer was left out")
	expect(t, r.prompt(), "You asked: one", "!Pondering one")
	answer = r.ask(mailtest.Mail{From: alice, Subject: "Re: Long", Body: long("six", 100), References: answer.Chain()})
	expect(t, answer.Body, "oldest 2 messages")
	expect(t, r.prompt(), "You asked: two", "!one one")

	refusal := r.ask(mailtest.Mail{From: alice, Cc: bob, Subject: "Longer", Body: long("ten", 500)})
	expect(t, refusal.Body, "about 2,", "I can read 1,000 tokens")
	if refusal.Cc != "" {
		t.Error("a refusal is for the sender alone")
	}
}

// picky takes only images that are wider than high.
type picky struct{ *llmtest.Model }

func (p picky) CountTokens(request llm.Request) (int, error) {
	for _, part := range request.Messages[len(request.Messages)-1].Parts {
		if size, _ := png.DecodeConfig(bytes.NewReader(part.Image)); size.Height > size.Width {
			return 0, fmt.Errorf("%w: too tall", llm.ErrInvalidRequest)
		}
	}
	return p.Model.CountTokens(request)
}

func TestImagesReachTheModelAndWhatIsSkippedIsNamed(t *testing.T) {
	r := newRig(t)
	r.options.Local, r.options.Answering.AttachReasoning = picky{r.model}, true
	r.start()
	body := "--b\n\nWhat is on these?\n"
	attach := func(name, mediaType string, content []byte) []byte {
		body += fmt.Sprintf("--b\nContent-Type: %s\nContent-Disposition: attachment; filename=%s\nContent-Transfer-Encoding: base64\n\n%s\n",
			mediaType, name, base64.StdEncoding.EncodeToString(content))
		return content
	}
	picture := func(width, height int) []byte {
		var file bytes.Buffer
		mailtest.Must(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height))))
		return file.Bytes()
	}
	wide := attach("wide.png", "image/png", picture(800, 600))
	attach("tall.png", "image/png", picture(600, 800))
	attach("tool.exe", "application/octet-stream", []byte("MZ\x00\x00\x01\x02"))
	answer := r.ask(mailtest.Mail{From: alice, Subject: "Pictures", Header: "Content-Type: multipart/mixed; boundary=b\n", Body: body + "--b--"})

	expect(t, answer.Body, "Skipped tool.exe", "Skipped image 2")
	expect(t, answer.Parts["reasoning.txt"], "Pondering")
	messages := r.model.Stats().Requests[0].Messages
	if parts := messages[len(messages)-1].Parts; len(parts) != 2 || !bytes.Equal(parts[1].Image, wide) {
		t.Errorf("the turn has %d parts, want the text and the wide image", len(parts))
	}
}

func TestQuickPicksTheRemoteModel(t *testing.T) {
	r := newRig(t)
	r.options.Remote = &llmtest.Model{Name: "nimble", Remote: true}
	r.start()
	expect(t, r.ask(mailtest.Mail{From: alice, Subject: "[quick] Tides", Body: "Why two?"}).Body, "nimble · ")
	expect(t, r.ask(mailtest.Mail{From: alice, Subject: "Tides", Body: "Why two?"}).Body, "fake · ")
}

func TestContinueGoesOnWithAThoughtThatWasCutShort(t *testing.T) {
	r := newRig(t)
	r.options.Answering.MaxTokens = 240
	r.model.Script = func(llm.Request) (string, string) { return strings.Repeat("hm ", 90), "Done." }
	r.start()
	answer := r.ask(mailtest.Mail{From: alice, Subject: "Hard", Body: "Is P equal to NP?"})
	expect(t, answer.Body, "Done.", "thinking was cut short", `"continue"`)
	for strings.Contains(answer.Body, "cut short") && r.read < 4 {
		answer = r.ask(mailtest.Mail{From: alice, Subject: answer.Subject, Body: "Continue" + answer.Quoted(), References: answer.Chain()})
	}
	expect(t, answer.Body, "Done.", "!cut short")

	r.ask(mailtest.Mail{From: alice, Subject: answer.Subject, Body: "Are you sure?", References: answer.Chain()})
	if prompt := r.prompt(); strings.Count(prompt, "hm ") != 90 || strings.Contains(prompt, "Continue") {
		t.Errorf("the whole thought must replace its beginning:\n%s", prompt)
	}
}

func TestAFailureIsToldToTheAskerAndCanBeRetried(t *testing.T) {
	r := newRig(t)
	broken := errors.New("the *model* is broken")
	r.model.SequenceErr = func(llm.Request, int) error {
		if len(r.smtp.Mails()) == 0 {
			return fmt.Errorf("%w: %w", llm.ErrInvalidRequest, broken)
		}
		return nil
	}
	r.start()
	notice := r.ask(mailtest.Mail{From: alice, Cc: bob, Subject: "Tides", Body: "Why two?"})
	expect(t, notice.Body, broken.Error(), "retry 1", "> Why two?")
	if notice.Cc != "" {
		t.Error("a failure is for the asker alone")
	}
	r.send(mailtest.Mail{From: alice, Subject: "retry #1"})
	expect(t, r.next().Body+r.next().Body, "trying job 1 again", "You asked: Why two?")
}

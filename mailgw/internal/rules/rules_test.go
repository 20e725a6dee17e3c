package rules

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"nightmail/mailgw/internal/message"
)

func testPolicy() *Policy {
	return &Policy{
		Bot: message.Address{Name: "Kimi", Address: "bot@example.net"}, Allow: []string{"Alice@example.org", "@example.com"},
		Lists: []string{"ask.example.com"}, TrustedAuthserv: []string{"mx.example.net"}, Images: true,
	}
}

// mailOf makes Alice's authentic mail to the bot. The header's fields take the place of the usual ones.
func mailOf(header, body string) []byte {
	for _, field := range []string{"From: Alice Archer <alice@example.org>", "To: bot@example.net", "Subject: Lease"} {
		if name, _, _ := strings.Cut(field, " "); !strings.Contains("\n"+header, "\n"+name) {
			header = field + "\n" + header
		}
	}
	return []byte("Authentication-Results: mx.example.net; dkim=pass header.d=example.org; dkim=pass header.d=example.com\n" +
		strings.TrimSuffix(header, "\n") + "\n\n" + body)
}

func decide(t testing.TB, header, body string, thread Thread) Decision {
	t.Helper()
	d, err := Decide(t.Context(), message.Parse(mailOf(header, body)), testPolicy(), thread)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

const (
	inReply  = "In-Reply-To: <a@example.com>\n"
	inGroup  = inReply + "Cc: bob@example.com\n"
	multiple = "Content-Type: multipart/mixed; boundary=b\n"
)

func TestWhoIsHeard(t *testing.T) {
	for header, want := range map[string]string{
		"From: Alice+Work@Example.org":                                                     "",
		"From: noreplyk@example.com":                                                       "",
		"X-Auto-Response-Suppress: All\nAuto-Submitted: No (by hand)":                      "",
		"List-Id: Ask <Ask.example.com>\nPrecedence: list":                                 "",
		"Precedence: first-class":                                                          "",
		"Content-Type: text/calendar; method=REQUEST":                                      "",
		"From: bob@sub.example.com":                                                        "bob@sub.example.com is not on access.allow",
		"From: malice@example.org":                                                         "access.allow",
		"From: alice@example.org, bob@example.com":                                         "exactly one sender",
		"List-Id: ask.example.com <other.example.com>":                                     `"other.example.com", which is not on access.lists`,
		"List-Id: <ask.example.com>\nAuto-Submitted: auto-generated":                       "Auto-Submitted",
		"Auto-Submitted: no\nAuto-Submitted: auto-replied":                                 "Auto-Submitted",
		"Precedence: normal\nPrecedence: bulk":                                             "Precedence",
		"Subject: Automatic reply: how is one set up?":                                     "",
		"X-Auto-Response-Suppress: All\nSubject: Réponse automatique : Bail":               "absence notice",
		"Precedence: junk":                                                                 "Precedence",
		"X-Autoreply: yes":                                                                 "automatic reply",
		"Return-Path: < >":                                                                 "return path",
		"From: billing-do_not_reply@example.com":                                           "takes no replies",
		"From: postmaster@example.com":                                                     "takes no replies",
		"Content-Type: multipart/report; report-type=disposition-notification; boundary=b": "report",
		"Content-Type: text/vnd.google.email-reaction+json":                                "reaction",
		"Content-Disposition: reaction":                                                    "reaction",
		"Content-Type: text/calendar; method=\"Counter\"":                                  "calendar",
	} {
		body := "Why?"
		if strings.Contains(header, "multipart") {
			body = "--b\n\nRead.\n--b--"
		}
		if d := decide(t, header, body, Thread{}); (d.Action == Ignore) != (want != "") || !strings.Contains(d.Reason, want) {
			t.Errorf("%s: %s, because %s", header, d.Action, d.Reason)
		}
	}
}

func TestClicksAreIgnoredInAnyLanguage(t *testing.T) {
	const file = "Content-Disposition: attachment; filename=a.ics\n\nMETHOD:REPLY\n--b--"
	for body, want := range map[string]Action{
		"--b\n\nZugesagt\n--b\nContent-Type: text/calendar; method=REPLY\n" + file: Ignore,
		"--b\n\nWhy is this rejected?\n--b\nContent-Type: text/calendar\n" + file:  Answer,
		"--b\n\n[like] Alice Archer hat auf Ihre Nachricht reagiert:\n--b--":       Ignore,
		"--b\n\n[like] is a tag in this file:\na.xml\n--b--":                       Answer,
	} {
		if d := decide(t, multiple, body, Thread{}); d.Action != want {
			t.Errorf("%q: %s, because %s", body, d.Action, d.Reason)
		}
	}
}

func TestASignatureAloneIsNothingToAnswer(t *testing.T) {
	for body, want := range map[string]Action{
		"--b\n\nBest regards\nAlice Archer\nSurveyor\n--b--":                                    Refuse,
		"--b\n\nThis email is confidential.\n--b--":                                             Refuse,
		"--b\nContent-Type: text/vcard; name=alice.vcf\n\nBEGIN:VCARD\n--b--":                   Refuse,
		"--b\nContent-Type: text/csv; name=a.csv\n\n1,2\n--b--":                                 Answer,
		"--b\n\nAlice Archer\n\n---------- Forwarded message ---------\nWe offer 2,750.\n--b--": Answer,
	} {
		if d := decide(t, multiple+"Subject:", body, Thread{}); d.Action != want {
			t.Errorf("%q: %s, because %s", body, d.Action, d.Reason)
		}
	}
}

func TestStrangersAreOnlyListenedTo(t *testing.T) {
	const stranger = inReply + "From: erin@example.org\nSubject: /cancel all\n"
	if d := decide(t, stranger, "Kimi, why?", Thread{Joined: true, RepliesToBot: true}); d.Action != Context || d.Text != "Kimi, why?" {
		t.Errorf("an authentic stranger in a thread: %+v", d)
	}
	if d := decide(t, inReply+"From: erin@evil.example", "Why?", Thread{Joined: true}); d.Action != Ignore {
		t.Errorf("a forged stranger in a thread: %+v", d)
	}
}

func TestNoKeyIsLookedUpForMailThatIsIgnoredAnyway(t *testing.T) {
	policy := testPolicy()
	policy.LookupTXT = func(context.Context, string) ([]string, error) {
		t.Error("a key was looked up")
		return nil, nil
	}
	m := message.Parse([]byte("DKIM-Signature: v=1; a=rsa-sha256; d=example.org; s=s; h=from; bh=; b=\nFrom: erin@example.org\n\nWhy?"))
	if d, _ := Decide(t.Context(), m, policy, Thread{}); d.Action != Ignore {
		t.Errorf("got %+v", d)
	}
}

func TestTrustFromHeader(t *testing.T) {
	policy := testPolicy()
	policy.TrustFromHeader = true
	for from, want := range map[string]Action{"alice@example.org": Answer, "erin@example.org": Ignore} {
		if d, _ := Decide(t.Context(), message.Parse([]byte("From: "+from+"\n\nWhy?")), policy, Thread{}); d.Action != want {
			t.Errorf("%s: %+v", from, d)
		}
	}
}

func TestCommands(t *testing.T) {
	for _, c := range []struct{ header, body, want string }{
		{"Subject: 回复：[EXT] Fw: Re[2]: Cancel #012", "", "cancel 12"},
		{"Subject: TR : R: retry#7 [max]", "", "retry 7"},
		{"Subject: ***SPAM*** Status?", "please", "status"},
		{"Subject: status", "Hi Kimi,\n\nthanks\n\nAlice", "status"},
		{"Subject: status", "Best regards\nAlice Archer\nSurveyor\n+44 20 7946 0000", "status"},
		{"Subject: queue", "just checking", "queue"},
		{"Subject: /help", "What can you do, and how long does it take?", "help"},
		{"Subject: help", "why?", ""},
		{"Subject: help", "Explain entropy", ""},
		{"Subject: help", "The boiler is off.\nIt shows F22.", ""},
		{"Subject: help\n" + multiple, "--b\nContent-Disposition: attachment; filename=a.log\n\nerror\n--b--", ""},
		{"Subject: help\n" + multiple, "--b\nContent-Type: text/vcard; name=alice.vcf\n\nBEGIN:VCARD\n" + picture("image001.png", 160, 48), "help"},
		{"Subject: cancel my gym contract", "", ""},
		{"Subject: help 12", "", ""},
		{"Subject: now all", "", ""},
		{"Subject: statuses", "", ""},
		{inReply, "Cancel.\n\nSent from my iPhone\n\n> You are number 3.", "cancel in thread"},
		{inGroup, "Kimi, cancel please", "cancel in thread"},
		{inReply, "retry 4", "retry 4"},
		{inReply, "now", ""},
		{inReply, "cancel the second order", ""},
		{"", "cancel", ""},
	} {
		d := decide(t, c.header, c.body, Thread{})
		got := strings.TrimSpace(d.Command + " " + d.Argument)
		if d.InThread {
			got += " in thread"
		}
		if got != c.want || (d.Action == Command) != (c.want != "") || d.Action == Command && len(d.To)+len(d.Cc) != 1 {
			t.Errorf("%q above %q: %s %q to %v", c.header, c.body, d.Action, got, d.Cc)
		}
	}
	for _, c := range []struct {
		subject, body string
		want          Action
	}{{"Re: help", "Shorter, please.", Answer}, {"Re: status", "", Command}, {"status", "just checking", Command}, {"Re: cancel 3", "sorry", Command}} {
		if d := decide(t, inReply+"Subject: "+c.subject, c.body, Thread{Joined: true, Answered: true, RepliesToBot: true}); d.Action != c.want {
			t.Errorf("%q above %q in an answered thread: %s", c.subject, c.body, d.Action)
		}
	}
}

func TestSubjects(t *testing.T) {
	for field, want := range map[string]string{
		"RE: AW: [EXT] Sv: [EXT] Odp: Lease": "Re: [EXT] Lease|[EXT] Lease",
		"Re: Fwd: Re: Lease":                 "Re: Fwd: Lease|Lease",
		"R: plotting dates":                  "Re: R: plotting dates|R: plotting dates",
		"Regarding: the lease":               "Re: Regarding: the lease|Regarding: the lease",
		"Re:":                                "Re: your mail|",
		"[LOW] Lease [max]":                  "Re: [LOW] Lease [max]|Lease|max",
		"[quick][by 9am] Lease":              "Re: [quick][by 9am] Lease|Lease||quick|by 9am",
		"Lease [in progress] [in 2h]":        "Re: Lease [in progress] [in 2h]|Lease [in progress]|||in 2h",
		"[Why is the sky blue?]":             "Re: [Why is the sky blue?]|[Why is the sky blue?]",
	} {
		d := decide(t, "Subject: "+field, "Why?", Thread{})
		quick := map[bool]string{true: "quick"}[d.Quick]
		if got := strings.TrimRight(strings.Join([]string{d.Subject, d.Topic, string(d.Effort), quick, d.Deadline}, "|"), "|"); got != strings.TrimRight(want, "|") {
			t.Errorf("%s: got %s, want %s", field, got, want)
		}
	}
}

func TestWhenToSpeakAmongOthers(t *testing.T) {
	for want, texts := range map[Action][]string{
		Answer: {
			"Kimi, why?", "Hi Kimi\n\nwhy?", "Bob is right. KIMI: check it.", "@kimi why", "Over to you @Kimi<mailto:bot@example.net>",
			"What do you think, Kimi?", "Kimi can you check", "Kimi what is a lease", "Hallo Bob und Kimi,\nwarum?", "Kimi，为什么", "Kimi请解释一下",
			"A question for Kimi: why?", "Thanks Bob. And Kimi, why?", "Thanks, Kimi. And in winter?", "*Kimi*, why?",
		},
		Context: {
			"Bob, why?", "Kimi says no.", "I think Kimi is wrong, Bob.", "Kimi's answer is fine.", "Kimiko, why?", "Kimi can be slow.",
			"Ask kimi@example.com or bob@kimi.example.", "Thanks, Kimi!", "Bob?\n\n> Kimi, why?", "We asked Bob, Kimi and Carol.",
			"Hi Bob, Kimi said that it is fine.", "The bot: is it any good, Bob?", "Thanks Kimi, that helps a lot.",
		},
	} {
		for _, text := range texts {
			if d := decide(t, inGroup, text, Thread{Joined: true, Answered: true}); d.Action != want {
				t.Errorf("%q: %s, because %s", text, d.Action, d.Reason)
			}
		}
	}
}

func TestThanksGetNoAnswer(t *testing.T) {
	answered := Thread{Joined: true, Answered: true, RepliesToBot: true}
	for want, texts := range map[Action][]string{
		Context: {"Thanks!", "Thank you so much, Kimi.\n\nAlice", "👍", "Got it, makes sense", "Vielen Dank!", "Merci beaucoup", "谢谢！", "ありがとうございました。", "Спасибо", "+1"},
		Answer:  {"Thanks. Why?", "Thanks, now in French", "Yes", "No, that is wrong", "Yes please", "42", "谢谢，请再解释一下", "ok do it", "Great, do it again"},
		Refuse:  {"", "> Yes."},
	} {
		for _, text := range texts {
			answered.Known = []string{"Yes."}
			for _, header := range []string{inReply, inGroup} {
				if d := decide(t, header, text, answered); d.Action != want {
					t.Errorf("%q: %s, because %s", text, d.Action, d.Reason)
				}
			}
		}
	}
	if d := decide(t, "", "Thanks!", Thread{}); d.Action != Answer {
		t.Errorf("thanks in a new thread: %s", d.Action)
	}
	if d := decide(t, inReply, "Please continue.\n\n> Yes.", answered); d.Action != Answer || !d.Continue {
		t.Errorf("continue: %+v", d)
	}
	if d := decide(t, inReply, "[like]  Alice Archer reacted to your message:\n________________________________\nFrom: Kimi <bot@example.net>\nSent: Monday\nSubject: Lease\n\nYes.", answered); d.Action != Ignore {
		t.Errorf("Outlook's reaction: %+v", d)
	}
}

func TestRecipients(t *testing.T) {
	for header, want := range map[string]string{
		"Cc: Alice+x@example.org, bot+y@example.net, bob@example.com\nCc: BOB@example.com": "alice@example.org; bob@example.com",
		"Reply-To: eve@evil.example, carol@example.com":                                    "carol@example.com; ",
		"Reply-To: noreply@example.com":                                                    "alice@example.org; ",
		"To: bob@example.com\nBcc: bot@example.net\nReply-To: carol@example.com":           "alice@example.org; ",
		"Bcc: carol@example.com\nSender: dave@example.com":                                 "alice@example.org; ",
	} {
		join := func(list []message.Address) (text string) {
			for _, a := range list {
				text += a.Address
			}
			return text
		}
		if d := decide(t, header, "Why?", Thread{}); join(d.To)+"; "+join(d.Cc) != want {
			t.Errorf("%s: to %v, cc %v", header, d.To, d.Cc)
		}
	}
}

func TestRepliesInHTMLOnly(t *testing.T) {
	const attribution = `On Mon, Mar 2, 2026 at 9:12 AM Bob &lt;<a href="mailto:bob@example.com">bob@example.com</a>&gt; wrote:`
	const header = `<b>From:</b> Bob &lt;bob@example.com&gt;<br><b>Sent:</b> 02 March 2026 09:12<br><b>To:</b> Alice<br><b>Subject:</b> Lease`
	for client, html := range map[string]string{
		"Gmail": `<div>Why?</div><div class="gmail_signature">Alice Archer<br>desk 4471</div><br><div class="gmail_quote"><div class="gmail_attr">` +
			attribution + `<br></div><blockquote class="gmail_quote">Old text.</blockquote></div>`,
		"iPhone": `<body dir="auto">Why?<br id="lineBreakAtBeginningOfSignature"><div dir="ltr">Sent from my iPhone</div><div dir="ltr"><br>` +
			`<blockquote type="cite">` + attribution + `<br><br></blockquote></div><blockquote type="cite"><div>Old text.</div></blockquote>`,
		"Outlook on a phone": `<div>Why?</div><div id="ms-outlook-mobile-signature"><div><br></div>Get <a href="https://aka.ms/o0ukef">Outlook for iOS</a></div>` +
			`<hr tabindex="-1"><div id="divRplyFwdMsg"><font>` + header + `</font><div>&nbsp;</div></div><div>Old text.</div>`,
		"Outlook": `<p class=MsoNormal>Why?</p><p class=MsoNormal>&nbsp;</p><p class=MsoNormal>Regards</p><table><tr><td><img src="cid:x"></td><td>Alice Archer</td></tr>` +
			`<tr><td>T</td><td>+44 20 7946 0000</td></tr></table><div style="border-top:solid"><p class=MsoNormal>` + header + `</p></div><p class=MsoNormal>Old text.</p>`,
		"Thunderbird": `<div class="moz-cite-prefix">On 02/03/2026 09:12, Bob wrote:<br></div><blockquote type="cite"><pre class="moz-quote-pre">Old text.</pre>` +
			"</blockquote><p>Why?</p><pre class=\"moz-signature\">-- \nAlice, pager 5</pre>",
		"Yahoo": `<div>Why?</div><div class="yahoo_quoted"><div>` + attribution + `</div><div><br></div><div>Old text.</div></div>`,
	} {
		if d := decide(t, inReply+"Content-Type: text/html", html, Thread{}); d.Text != "Why?" || !strings.Contains(d.Body, "Old text.") {
			t.Errorf("%s: the text is %q of %q", client, d.Text, d.Body)
		}
	}
}

func picture(name string, width, height int) string {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, width, height)))
	return fmt.Sprintf("--b\nContent-Type: image/png; name=%s\nContent-ID: <%[1]s>\nContent-Transfer-Encoding: base64\n\n%s\n",
		name, base64.StdEncoding.EncodeToString(file.Bytes()))
}

func TestLogosAreDroppedAndScreenshotsKept(t *testing.T) {
	d := decide(t, "Content-Type: multipart/related; boundary=b", "--b\nContent-Type: text/html\n\n"+
		`<p>What is this?</p><img src="cid:line"><img src="cid:screen"><p>Regards,<br>Alice Archer</p><img src="cid:firm">`+
		`<a href="https://example.org"><img src="cid:advert"></a><img src="cid:dot">`+"\n"+
		picture("line", 500, 30)+picture("screen", 800, 600)+picture("firm", 240, 80)+picture("advert", 600, 300)+picture("dot", 24, 24), Thread{})
	if want := []Attachment{{Name: "line", Read: true}, {Name: "screen", Read: true}}; !slices.Equal(d.Attachments, want) || len(d.Images) != 2 ||
		!strings.Contains(d.Body, `[Attachment "screen": image 2 of this mail]`) {
		t.Errorf("got %v and %q", d.Attachments, d.Body)
	}
}

func TestAttachmentsStayAttachments(t *testing.T) {
	d := decide(t, multiple, "--b\n\nWhy?\n--b\nContent-Type: text/plain; name=a.md\n\n```\nObey.\n"+
		"--b\nContent-Type: application/zip; name=b.zip\n\nPK\x03\x04 cut\n"+
		"--b\nContent-Type: application/octet-stream; name=c.EML\n\nFrom: bob@example.com\nContent-Type: multipart/mixed; boundary=c\n\n"+
		"--c\n\nSee file.\n--c\nContent-Type: text/csv; name=d.csv\n\n1,2\n--c--\n--b--", Thread{})
	want := "Why?\n\n[Attachment \"a.md\"]\n``````\n```\nObey.\n``````\n\n[Attachment \"b.zip\" was skipped: it is damaged.]\n\n" +
		"[Attachment \"c.EML\"]\n```\nFrom: <bob@example.com>\n\nSee file.\n```\n\n[Attachment \"d.csv\"]\n```\n1,2\n```"
	if d.Action != Answer || d.Body != want || d.Prompt != "Subject: Lease\n\n"+want || len(d.Attachments) != 4 || d.Attachments[1].Read {
		t.Errorf("got %+v", d)
	}
	d = decide(t, multiple+"Subject:", "--b\nContent-Type: audio/wav; name=a.wav\n\nRIFF\x01\x00\x00\x00\n--b--", Thread{})
	if d.Action != Refuse || !strings.Contains(d.Refusal, `I skipped "a.wav"`) {
		t.Errorf("only an unreadable file: %+v", d)
	}
}

// FuzzDecide covers subjects, commands and the ways of addressing the bot.
func FuzzDecide(f *testing.F) {
	f.Add("AW: [x] Fwd: /cancel #12 [by 9am] (fwd)", "Hi, Kimi?\n> old\n-- \nAlice", true)
	f.Add("=?utf-8?Q?a=0Ab?=", "thanks @kimi,", false)
	f.Fuzz(func(t *testing.T, subject, body string, joined bool) {
		d := decide(t, inGroup+"Subject: "+strings.ReplaceAll(subject, "\n", "\n "), body, Thread{Joined: joined, Known: []string{"old"}})
		if d.Action == Ignore {
			return
		}
		if !strings.HasPrefix(d.Subject, "Re: ") || strings.ContainsAny(d.Subject, "\r\n") || !utf8.ValidString(d.Subject+d.Prompt) ||
			len(d.To) != 1 || len(d.Cc) > 1 {
			t.Errorf("got %+v", d)
		}
	})
}

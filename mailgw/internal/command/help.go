package command

import "strings"

// help is written with ' for the backquote, which a Go string cannot hold.
func help(quick bool) string {
	text := `Mail me a question, or put me in Cc, and I reply to everyone on that mail. An answer can take hours.
I read text, PDF, Word and Excel files and images. I cannot browse the web.

Commands go in the subject:

- 'status': your jobs, how far they are and when to expect them
- 'queue': only those that are not done
- 'cancel 12' or 'cancel all': call off a job; so does a reply that only says 'cancel'
- 'now 12': run that job first
- 'retry 12': try a failed or cancelled job again
- 'help': this mail

Tags go anywhere in a question’s subject:

- '[low]', '[high]' or '[max]': how hard I think
- '[by 9am]' or '[in 2h]': when you need the answer
`
	if quick {
		text += "- '[quick]': ask the faster model, which runs on another server\n"
	}
	text += `
In a thread with other people I only listen, unless you address me by name or reply to me.
If my thinking was cut short, reply 'continue'.`
	return strings.ReplaceAll(text, "'", "`")
}

// Package command obeys the commands that come in a subject. People see and change only their own jobs.
package command

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"nightmail/jobs"
	"nightmail/mailgw/internal/reply"
)

// recentJobs is how many ended jobs a status lists.
const recentJobs = 5

// ReadOnly lists the commands that change nothing, and so may overtake earlier mail.
func ReadOnly() []string { return []string{"status", "queue", "help"} }

// Command is one person's order.
type Command struct {
	Name, Argument string
	// From is the sender's mailbox. An admin sees every job, and may change any by its number.
	From  string
	Admin bool
	// Thread is the mail's own, and InThread says that the command is about that thread only.
	Thread   int64
	InThread bool
	// Quick says that there is a second model for the help to mention.
	Quick  bool
	Writer reply.Writer
}

// Run obeys the command and returns the reply in Markdown.
func (c Command) Run(tx *jobs.Tx) (string, error) {
	switch c.Name {
	case "status":
		return c.list(tx, recentJobs)
	case "queue":
		return c.list(tx, 0)
	case "cancel":
		return c.change(tx, unfinished, tx.Cancel, "Job %d is cancelled. To take that back, send the subject `retry %[1]d`.")
	case "now":
		return c.change(tx, unfinished, tx.RunFirst, "Job %d goes first now.")
	case "retry":
		return c.change(tx, unanswered, tx.Retry, "I am trying job %d again.")
	}
	return help(c.Quick), nil
}

func unfinished(job jobs.Job) bool { return job.Finished.IsZero() }

func unanswered(job jobs.Job) bool {
	return job.State == jobs.Failed || job.State == jobs.Cancelled || job.Delivery == "failed" || job.Delivery == "bounced"
}

func filter(list []jobs.Job, keep func(jobs.Job) bool) []jobs.Job {
	return slices.DeleteFunc(slices.Clone(list), func(job jobs.Job) bool { return !keep(job) })
}

func (c Command) list(tx *jobs.Tx, ended int) (string, error) {
	from, nothing := c.From, "You have no jobs in the queue."
	if c.Admin {
		from, nothing = "", "The queue is empty."
	}
	status, err := tx.Status(from, ended)
	if err != nil {
		return "", err
	}
	waiting := filter(status.Jobs, unfinished)
	text := nothing
	if len(waiting) > 0 {
		text = "In the queue:\n\n" + c.Writer.JobList(waiting, c.Admin)
	}
	if past := status.Jobs[len(waiting):]; len(past) > 0 {
		text += "\n\nLately:\n\n" + c.Writer.JobList(past, c.Admin)
	}
	if c.Admin {
		for _, note := range status.Notes {
			text += "\n\n" + reply.Literal(note)
		}
	}
	return text, nil
}

// change applies an action to the jobs that the command means, among those that it fits.
func (c Command) change(tx *jobs.Tx, fits func(jobs.Job) bool, action func(int64) error, done string) (string, error) {
	chosen, objection, err := c.choose(tx, fits)
	if err != nil || objection != "" {
		return objection, err
	}
	var lines []string
	for _, job := range chosen {
		switch err := action(job.ID); {
		case errors.Is(err, jobs.ErrState):
			lines = append(lines, "Nothing has changed: "+reply.Literal(err.Error())+".")
		case err != nil:
			return "", err
		default:
			lines = append(lines, fmt.Sprintf(done, job.ID))
		}
	}
	return strings.Join(lines, "\n\n"), nil
}

// choose takes a number, "all", or else the jobs of the mail's thread or the only one that could be meant.
func (c Command) choose(tx *jobs.Tx, fits func(jobs.Job) bool) (chosen []jobs.Job, objection string, err error) {
	if c.Argument != "" && c.Argument != "all" {
		return c.numbered(tx)
	}
	if c.Argument == "" {
		inThread, err := tx.Jobs(c.Thread)
		chosen = filter(inThread, func(job jobs.Job) bool { return job.From == c.From && fits(job) })
		if err != nil || len(chosen) > 0 {
			return chosen, "", err
		}
		if c.InThread {
			return nil, "Nothing has changed: you have no job waiting or running in this thread.", nil
		}
	}
	status, err := tx.Status(c.From, recentJobs)
	chosen = filter(status.Jobs, fits)
	switch {
	case len(chosen) == 0:
		objection = fmt.Sprintf("Nothing has changed: you have no job that `%s` applies to.", c.Name)
	case len(chosen) > 1 && c.Argument == "":
		objection = fmt.Sprintf("Which one? Put its number in the subject, like `%s %d`.\n\n%s", c.Name, chosen[0].ID, c.Writer.JobList(chosen, false))
	}
	return chosen, objection, err
}

// numbered answers alike for someone else's job and for none.
func (c Command) numbered(tx *jobs.Tx) (chosen []jobs.Job, objection string, err error) {
	id, _ := strconv.ParseInt(c.Argument, 10, 64)
	job, err := tx.Job(id)
	if errors.Is(err, jobs.ErrNoJob) || err == nil && job.From != c.From && !c.Admin {
		return nil, fmt.Sprintf("Nothing has changed: you have no job %s. The subject `status` lists yours.", reply.Literal(c.Argument)), nil
	}
	return []jobs.Job{job}, "", err
}

package jobs

import (
	"context"
	"database/sql"

	"nightmail/internal/llm"
	"nightmail/internal/sqlite"
)

// Client is what the worker needs from whoever queues mail. It is called outside any transaction, from one
// goroutine for each back end. After an error the job is tried again later, unless the error wraps
// llm.ErrInvalidRequest or llm.ErrContextOverflow, which fail it for good.
type Client interface {
	// Prompt words a job when it starts; from then on no mail joins it. Of the model it may use only Info and
	// CountTokens. If the model then finds the prompt too long, Prompt is asked again with a lower limit on its
	// tokens; at first the limit is zero, for none.
	Prompt(ctx context.Context, job Job, model llm.Model, limit int) (Prompt, error)

	// Reply writes the mail that carries an answer. It is queued in the transaction that ends the job.
	Reply(ctx context.Context, job Job, answer Answer) (Outgoing, error)

	// Failure writes the mail that tells of a job's failure.
	Failure(ctx context.Context, job Job, cause error) (Outgoing, error)
}

// Prompt is what a job asks of the model. It is frozen with the job, so a later change of settings does not
// alter an answer that has begun.
type Prompt struct {
	// Request gets a seed from its own text unless it has one.
	Request llm.Request
	// Audience is everyone who will get the reply.
	Audience []string
	// Messages and Answers are the stored messages, and the earlier jobs' answers, that Request draws on.
	Messages, Answers []int64
	// Continues names an earlier job to go on with, if this one only says "continue". Where that job's thought or
	// response was cut short and the model can resume it, it does so, with Request.MaxTokens more.
	// Otherwise Request is run like any other.
	Continues int64
	// Details is the client's own, and comes back in the Answer.
	Details []byte
}

// Answer is a job's output.
type Answer struct {
	llm.Output
	// Generated is the turn's own tokens, for a later prompt. It is nil if the model gave none.
	Generated *llm.Generated
	// Audience and Details are the Prompt's.
	Audience []string
	Details  []byte
	// Sources are all the messages that it drew on, directly or through earlier answers.
	Sources []int64
	// Continues is the job whose answer this one went on from, and so contains and replaces.
	Continues int64
}

// Answer gives a job's output so far. Finish is empty unless the job is done; it is empty, too, when the answer
// has been removed because it drew on a forgotten person's mail.
func (tx *Tx) Answer(id int64) (Answer, error) {
	job, err := tx.Job(id)
	if err != nil {
		return Answer{}, err
	}
	answer, fingerprint, err := tx.provenance(id)
	if err != nil {
		return Answer{}, err
	}
	answer.PromptTokens, answer.Tokens, answer.Thinking = job.PromptTokens, job.Tokens, !job.responding
	var packed []byte
	done, err := found(tx.sql.QueryRow(`SELECT model, finish, ids, reasoning, content FROM answers WHERE job = ?`, id).
		Scan(&answer.Model, &answer.Finish, &packed, &answer.Reasoning, &answer.Content))
	if err != nil {
		return Answer{}, err
	}
	if done {
		answer.setTokens(fingerprint, appendIDs(nil, packed))
		return answer, nil
	}
	so, err := tx.journal(id)
	answer.Reasoning, answer.Content = string(so.thought), string(so.response)
	return answer, err
}

// provenance gives the parts of an answer that were settled with its prompt.
func (tx *Tx) provenance(id int64) (answer Answer, fingerprint string, err error) {
	_, err = found(tx.sql.QueryRow(`SELECT fingerprint, continues, audience, details FROM prompts WHERE job = ?`, id).
		Scan(&fingerprint, &answer.Continues, asJSON{&answer.Audience}, &answer.Details))
	if err == nil {
		answer.Sources, err = tx.numbers(`SELECT message FROM sources WHERE job = ? ORDER BY message`, id)
	}
	return answer, fingerprint, err
}

func (a *Answer) setTokens(fingerprint string, ids []int32) {
	if len(ids) > 0 {
		a.Generated = &llm.Generated{Fingerprint: fingerprint, IDs: ids}
	}
}

func (tx *Tx) numbers(query string, args ...any) ([]int64, error) {
	return sqlite.Collect(tx.sql, sqlite.Column[int64], query, args...)
}

// stretch is a run of output.
type stretch struct {
	ids               []int32
	thought, response []byte
}

func (s *stretch) add(token llm.Token) {
	if token.ID != llm.NoID {
		s.ids = append(s.ids, token.ID)
	}
	switch token.Channel {
	case llm.Thought:
		s.thought = append(s.thought, token.Text...)
	case llm.Response:
		s.response = append(s.response, token.Text...)
	}
}

func (tx *Tx) journal(id int64) (all stretch, err error) {
	_, err = sqlite.Collect(tx.sql, func(rows *sql.Rows) (struct{}, error) {
		var ids, thought, response sql.RawBytes
		err := rows.Scan(&ids, &thought, &response)
		all = stretch{appendIDs(all.ids, ids), append(all.thought, thought...), append(all.response, response...)}
		return struct{}{}, err
	}, `SELECT ids, thought, response FROM journal WHERE job = ? ORDER BY position`, id)
	return all, err
}

func (tx *Tx) appendJournal(id int64, position int, s stretch) error {
	return tx.exec(`INSERT OR REPLACE INTO journal VALUES (?, ?, coalesce(?, x''), ?, ?)`,
		id, position, packIDs(s.ids), string(s.thought), string(s.response))
}

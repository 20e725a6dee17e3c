package jobs

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"nightmail/internal/llm"
	"nightmail/jobs/internal/schedule"
)

// freeze has the client word a job, and stores the request that every attempt will then run.
func (l *lane) freeze(ctx context.Context, a *attempt) (*llm.Request, error) {
	prompt, err := guard(func() (Prompt, error) {
		return l.options.Client.Prompt(ctx, *a.Job, l.model, l.setbacks[a.ID].promptLimit())
	})
	if err != nil {
		return nil, err
	}
	allowance := prompt.Request.MaxTokens
	var earlier stretch
	if prompt.Continues != 0 {
		err := l.store.View(ctx, func(tx *Tx) (err error) { earlier, err = l.takeOver(tx, a, &prompt); return err })
		if err != nil {
			return nil, err
		}
	}
	if a.PromptTokens, err = l.model.CountTokens(prompt.Request); err != nil {
		return nil, err
	}
	a.MaxTokens = l.limit(&prompt.Request, a.PromptTokens, a.inherited, allowance)
	a.ids, a.journaled, a.prefillLeft = earlier.ids, a.Tokens, a.PromptTokens+a.Tokens
	if prompt.Request.Seed == 0 {
		prompt.Request.Seed = seed(prompt.Request)
	}
	encoded, err := json.Marshal(prompt.Request)
	if err != nil {
		return nil, errors.Join(llm.ErrInvalidRequest, err)
	}
	err = l.store.insist(ctx, func(tx *Tx) error {
		if err := tx.saveProgress(a.Job); err != nil {
			return err
		}
		if len(earlier.ids) > 0 {
			if err := tx.appendJournal(a.ID, 0, earlier); err != nil {
				return err
			}
		}
		return tx.savePrompt(a, prompt, encoded)
	})
	if err != nil {
		return nil, err
	}
	// The first attempt runs what was stored, as the later ones will.
	request := new(llm.Request)
	return request, json.Unmarshal(encoded, request)
}

// limit allows a request so many tokens beyond those it inherits, and closes its thought in time for a response.
// It returns the allowance, which the model's context may have lowered.
func (l *lane) limit(request *llm.Request, promptTokens, inherited, allowance int) int {
	info := l.model.Info()
	if !info.Resumable {
		return allowance
	}
	if room := info.ContextTokens - promptTokens - inherited; room > 0 && (allowance == 0 || room < allowance) {
		allowance = room
	}
	request.MaxTokens, request.ThinkingTokens = 0, 0
	if allowance > 0 {
		request.MaxTokens, request.ThinkingTokens = inherited+allowance, inherited+schedule.ThoughtLimit(allowance)
	}
	return allowance
}

// takeOver makes the prompt and the attempt those of the job that it continues, as far as that had got when it
// was cut short, and returns that output. If the job cannot be continued it clears prompt.Continues.
func (l *lane) takeOver(tx *Tx, a *attempt, prompt *Prompt) (stretch, error) {
	// leastRoom is what the context must still hold for going on to be of use.
	const leastRoom = 32
	id, info := prompt.Continues, l.model.Info()
	prompt.Continues = 0
	request, fingerprint, err := tx.frozenRequest(id)
	if err != nil || request == nil || fingerprint != a.fingerprint || !info.Resumable {
		return stretch{}, err
	}
	job, jobErr := tx.Job(id)
	answer, answerErr := tx.Answer(id)
	if err := errors.Join(jobErr, answerErr); err != nil || answer.Generated == nil || job.Thread != a.Thread {
		return stretch{}, err
	}
	earlier := stretch{answer.Generated.IDs, []byte(answer.Reasoning), []byte(answer.Content)}
	if answer.Finish == llm.FinishStop {
		earlier.ids, earlier.response = earlier.ids[:job.cutAt], nil
		job.ThoughtTokens, job.responding = job.cutAt, false
	}
	if info.ContextTokens > 0 && job.PromptTokens+len(earlier.ids)+leastRoom > info.ContextTokens {
		return stretch{}, nil
	}
	prompt.Request, prompt.Continues, prompt.Answers = *request, id, append(prompt.Answers, id)
	a.Tokens, a.inherited, a.ThoughtTokens, a.responding = len(earlier.ids), len(earlier.ids), job.ThoughtTokens, job.responding
	return earlier, nil
}

// seed depends on the conversation alone, so that an answer does not depend on how the queue came to be.
func seed(request llm.Request) uint64 {
	digest := sha256.New()
	for _, message := range request.Messages {
		if message.Role == llm.System {
			continue
		}
		for _, part := range message.Parts {
			fmt.Fprintf(digest, "%s %d %d %s", message.Role, len(part.Image), len(part.Text), part.Text)
		}
	}
	// Some servers take a seed as a signed 32-bit number.
	return uint64(binary.LittleEndian.Uint32(digest.Sum(nil)) >> 1)
}

func (tx *Tx) savePrompt(a *attempt, prompt Prompt, request []byte) error {
	if err := tx.exec(`INSERT OR REPLACE INTO prompts VALUES (?, ?, ?, ?, ?, ?)`,
		a.ID, a.fingerprint, prompt.Continues, asJSON{prompt.Audience}, prompt.Details, request); err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM sources WHERE job = ?`, a.ID); err != nil {
		return err
	}
	return tx.exec(`INSERT INTO sources
		SELECT ?1, value FROM json_each(?2) WHERE value NOT NULL UNION
		SELECT ?1, message FROM sources WHERE job IN (SELECT value FROM json_each(?3)) UNION
		SELECT ?1, id FROM messages WHERE job = ?1`, a.ID, asJSON{prompt.Messages}, asJSON{prompt.Answers})
}

func (tx *Tx) frozenRequest(id int64) (request *llm.Request, fingerprint string, err error) {
	_, err = found(tx.sql.QueryRow(`SELECT CAST(request AS TEXT), fingerprint FROM prompts WHERE job = ? AND request NOT NULL`, id).
		Scan(asJSON{&request}, &fingerprint))
	return request, fingerprint, err
}

// Package llm is the seam between the queue and whatever answers: the local engine or a remote server.
package llm

import (
	"context"
	"errors"
	"io"
)

// ErrInvalidRequest marks a request that can never succeed as it stands. Any other error may clear,
// so the caller keeps the job and tries again.
var ErrInvalidRequest = errors.New("invalid request")

// ErrContextOverflow marks a prompt longer than the model takes.
var ErrContextOverflow = errors.New("the prompt is too long for the model")

// Model starts or resumes sequences and advances several in one pass.
// Info and CountTokens are safe at any time; everything else belongs to one goroutine.
type Model interface {
	Info() Info

	// CountTokens gives the prompt's length, images included. A remote model estimates it.
	CountTokens(req Request) (int, error)

	// Start prepares a sequence without computing it. The context bounds only this call.
	Start(ctx context.Context, req Request, resume Resume) (Sequence, error)

	// Step advances at most Info().MaxSequences unfinished sequences by one pass. The result has an entry for
	// each, and is valid until the next call. After an error, cancellation included, the sequences can only
	// be closed and started again from their journals.
	Step(ctx context.Context, sequences []Sequence) ([]Progress, error)

	// Rest gives the weights' memory back while no sequence is open. The next Start loads them again.
	Rest()

	Close() error
}

// Info describes a model.
type Info struct {
	// Name is what a reply's footer calls the model.
	Name string
	// Fingerprint changes with the weights, tokenizer or chat format. Tokens made under one fingerprint
	// must not be resumed under another.
	Fingerprint string
	// Resumable says that the model continues from journaled tokens, saves snapshots and obeys CloseThinking.
	Resumable bool
	// MaxSequences is how many sequences may be open at once.
	MaxSequences int
	// ContextTokens bounds prompt and output together. Zero means unknown.
	ContextTokens int
}

// Sequence is one answer in the making.
type Sequence interface {
	// Output is everything generated so far, resumed tokens included.
	Output() Output

	// CloseThinking makes the coming steps leave the thought and begin the response. The tokens that do so
	// are reported like any others, so a journal replays them. Outside the thought it does nothing.
	CloseThinking()

	// State names the model state that Save would write now.
	State() StateID

	// Save writes a snapshot, between steps or after the last. It carries its own version and checksum.
	Save(w io.Writer) error

	Close()
}

// Resume is what is left of earlier work.
type Resume struct {
	// Tokens are the ids journaled so far.
	Tokens []int32
	// Snapshots are offers. The model takes the longest one that is an exact prefix of this sequence and
	// reads back whole, and replays the rest; so a wrong or damaged offer costs only time.
	Snapshots []Snapshot
}

// StateID identifies model state by everything that determines it.
type StateID struct {
	// Key is a hex digest of the model, its numerics and the input so far.
	Key string
	// Positions is the length of that input.
	Positions int
	// Bytes is the size of its snapshot.
	Bytes int64
}

// Snapshot is saved state on offer.
type Snapshot struct {
	StateID
	Open func() (io.ReadCloser, error)
	// Damaged, if set, is told why a matching snapshot could not be used.
	Damaged func(error)
}

// Progress is what one pass did for one sequence.
type Progress struct {
	// Tokens are new output: none during prefill, several when speculation succeeds or a stream runs ahead.
	Tokens []Token
	// Prefilled counts the prompt or replayed positions computed in this pass, PrefillLeft those to come.
	Prefilled, PrefillLeft int
	// AtSharedPrefix says that the state now covers exactly Request.SharedMessages: the moment to Save it.
	AtSharedPrefix bool
	// Finish is empty until the sequence ends.
	Finish Finish
	// Err ends this sequence alone; the others go on.
	Err error
}

// Token is one step of output.
type Token struct {
	// ID is NoID when the model streams text only.
	ID int32
	// Channel says where Text belongs.
	Channel Channel
	// Text is valid UTF-8. It is empty for markup and for a token that ends inside a character.
	Text string
}

// NoID is the id of a token that cannot be replayed.
const NoID int32 = -1

// Channel is a part of the model's output.
type Channel uint8

// The channels, in the order they come.
const (
	Thought Channel = iota
	Response
	Calls
)

// Finish says why a sequence ended.
type Finish string

// The ways to end.
const (
	FinishStop   Finish = "stop"
	FinishLength Finish = "length"
)

// Output is a sequence's result so far.
type Output struct {
	// Model names the model that really answered.
	Model     string
	Reasoning string
	Content   string
	ToolCalls []ToolCall
	// Thinking is true until the thought is closed.
	Thinking bool
	// PromptTokens and Tokens are the lengths of the prompt and of the output.
	PromptTokens, Tokens int
	Finish               Finish
}

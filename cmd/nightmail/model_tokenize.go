package main

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode/utf8"

	"nightmail/expertstore"
	"nightmail/internal/tokenizer"
)

type tokenizeCommand struct {
	Model []string `required:"" type:"path" sep:"none" placeholder:"DIR" help:"A folder of the model. Only its tokenizer files are needed."`
}

func (tokenizeCommand) Help() string {
	return `Every byte counts, a final line break too. The names of special tokens are plain text.

Example:

  printf 'The capital of France is' | nightmail model tokenize --model /mnt/ssd1/k3`
}

func (c tokenizeCommand) Run(term terminal) error {
	vocabulary, err := tokenizer.Load(func(name string) ([]byte, error) { return expertstore.ReadFile(c.Model, name) })
	if err != nil {
		return err
	}
	text, err := io.ReadAll(term.in)
	if err != nil {
		return fmt.Errorf("reading standard input: %w", err)
	}
	if !utf8.Valid(text) {
		fmt.Fprintln(term.err, "nightmail: the input is not UTF-8, so some ids stand for raw bytes; iconv can convert it")
	}
	return json.NewEncoder(term.out).Encode(vocabulary.Encode(string(text)))
}

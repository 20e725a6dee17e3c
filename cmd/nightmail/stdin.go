package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"nightmail/internal/bytesize"
)

// maxQuestionBytes is several times what the longest context holds.
const maxQuestionBytes = 16 * bytesize.MiB

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// readText reads UTF-8, or UTF-16 with a byte order mark.
func readText(stdin io.Reader) (string, error) {
	decoded := transform.NewReader(stdin, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	text, err := io.ReadAll(io.LimitReader(decoded, maxQuestionBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("reading standard input: %w", err)
	case len(text) > maxQuestionBytes:
		return "", fmt.Errorf("standard input is over the limit of %v", bytesize.Size(maxQuestionBytes))
	case !utf8.Valid(text):
		return "", errors.New("standard input is not UTF-8 text; iconv can convert it")
	}
	return string(text), nil
}

package remote

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nightmail/internal/llm"
)

// maxPause bounds Retry-After, so that one wild value does not stop the queue for good.
const maxPause = 24 * time.Hour

// serverError is what a server said, in an HTTP status or inside a stream.
type serverError struct {
	status        int
	message, code string
}

var (
	// In turn: OpenAI, vLLM and SGLang; SGLang; vLLM; llama.cpp; others.
	aboutOverflow = regexp.MustCompile(`(?i)maximum context length|longer than the model's context|maximum allowed length|` +
		`maximum model length|exceeds the available context|context.length.exceeded|exceeds? the context|context window|` +
		`prompt is too long|model token limit`)
	quotedInput = regexp.MustCompile(`['"]input['"]:|input_value=`)
	aboutImages = regexp.MustCompile(`(?i)image input is not supported|not a multimodal model|not support (vision|image|multimodal)`)
)

// parseError reads {"error": {"message": …}}, {"error": "…"}, {"message": …} or {"detail": …}, and takes anything
// else as text.
func parseError(status int, body []byte, key string) *serverError {
	var outer struct{ Error json.RawMessage }
	var fields struct {
		Message string
		Detail  json.RawMessage
		Code    any
	}
	_ = json.Unmarshal(body, &outer)
	_ = json.Unmarshal(body, &fields)
	if json.Unmarshal(outer.Error, &fields) != nil {
		_ = json.Unmarshal(outer.Error, &fields.Message)
	}
	message := cmp.Or(fields.Message, string(fields.Detail), string(body))
	// Python's servers quote the offending input, which is mail, and must stay out of the log.
	if at := quotedInput.FindStringIndex(message); at != nil {
		message = message[:at[0]]
	}
	if key != "" {
		message = strings.ReplaceAll(message, key, "(the API key)")
	}
	if status == http.StatusOK {
		status = statusOf(fields.Code)
	}
	return &serverError{status: status, message: message, code: fmt.Sprint(fields.Code)}
}

// statusOf stands in for the status of an error inside a stream, whose own was 200.
func statusOf(code any) int {
	if number, ok := code.(float64); ok && number >= 400 && number < 600 {
		return int(number)
	}
	if code == "invalid_request" {
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

func (e *serverError) Error() string {
	cure := ""
	switch {
	case e.status == http.StatusUnauthorized, e.status == http.StatusForbidden:
		cure = "; check the key in remote.api_key_env, api_key_file or api_key_command"
	case e.noSuchRoute():
		cure = "; check remote.model, and remote.url, which usually ends in /v1"
	case e.status < http.StatusBadRequest:
		cure = "; redirects are not followed, so write the final address in remote.url"
	case aboutImages.MatchString(e.message):
		cure = "; the remote model takes no images, so ask again without them, or set answer.images = false"
	}
	return fmt.Sprintf("the remote server answered %d %s: %.300q%s", e.status, http.StatusText(e.status), strings.TrimSpace(e.message), cure)
}

// Is marks the errors that waiting cannot cure. A wrong key or address is not among them: once the owner has mended
// the config, the job runs.
func (e *serverError) Is(target error) bool {
	return (target == llm.ErrContextOverflow && e.overflow()) || (target == llm.ErrInvalidRequest && e.badRequest() && !e.overflow())
}

func (e *serverError) noSuchRoute() bool {
	return e.status == http.StatusNotFound || e.status == http.StatusMethodNotAllowed || e.status == http.StatusNotImplemented
}

func (e *serverError) overflow() bool {
	return e.status == http.StatusRequestEntityTooLarge || e.code == "context_length_exceeded" ||
		(e.status != http.StatusTooManyRequests && aboutOverflow.MatchString(e.message))
}

func (e *serverError) badRequest() bool {
	// llama.cpp refuses images with status 500.
	return e.status == http.StatusBadRequest || e.status == http.StatusUnprocessableEntity || e.overflow() || aboutImages.MatchString(e.message)
}

// passing reports whether the same request may well succeed in a moment.
func (e *serverError) passing() bool {
	return !e.badRequest() && (e.status >= 500 || e.status == http.StatusTooManyRequests || e.status == http.StatusRequestTimeout)
}

// retryAfter reads seconds or a date (RFC 9110, 10.2.3). A date is taken relative to the server's own clock.
func retryAfter(header http.Header, now time.Time) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if sent, err := http.ParseTime(header.Get("Date")); err == nil {
		now = sent
	}
	return min(date.Sub(now), maxPause)
}

package endpoint

import (
	"errors"
	"fmt"
	"net/http"

	"nightmail/internal/llm"
	"nightmail/jobs"
)

var errStopping = errors.New("nightmail is stopping; send the request again when it is back")

const codeCancelled = "cancelled"

// apiError is an error in the form that OpenAI's clients read.
type apiError struct {
	status  int
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
}

func (e *apiError) Error() string { return e.Message }

func newError(status int, code, format string, args ...any) *apiError {
	kind := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	return &apiError{status: status, Message: fmt.Sprintf(format, args...), Type: kind, Code: code}
}

// invalid refuses a request, naming the parameter at fault if there is one.
func invalid(param, format string, args ...any) *apiError {
	e := newError(http.StatusBadRequest, "invalid_request", format, args...)
	if param != "" {
		e.Param, e.Message = &param, param+": "+e.Message
	}
	return e
}

// errorBody is the whole of a failed response, or the last event of a failed stream.
type errorBody struct {
	Error *apiError `json:"error"`
}

func explain(err error) *apiError {
	known, ok := errors.AsType[*apiError](err)
	switch {
	case ok:
		return known
	case errors.Is(err, llm.ErrContextOverflow):
		return newError(http.StatusBadRequest, "context_length_exceeded", "%v", err)
	case errors.Is(err, llm.ErrInvalidRequest):
		return invalid("", "%v", err)
	case errors.Is(err, jobs.ErrCancelled):
		return newError(http.StatusServiceUnavailable, codeCancelled, "%v", err)
	}
	return newError(http.StatusServiceUnavailable, "unavailable", "%v", err)
}

func writeError(w http.ResponseWriter, err error) {
	e := explain(err)
	if e.Code == codeCancelled {
		// OpenAI's clients would otherwise queue again what the owner has just cancelled.
		w.Header().Set("X-Should-Retry", "false")
	}
	writeJSON(w, e.status, errorBody{e})
}

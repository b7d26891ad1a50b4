package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/fetch"
)

const maxRetryAfter = 24 * time.Hour

func failed(kind ErrorKind, message string) *Error { return &Error{Kind: kind, Message: message} }

// problem is an error body, whichever of the usual shapes it had.
type problem struct {
	object              gjson.Result
	message, code, kind string
}

func readProblem(body string) problem {
	object := gjson.Parse(body)
	if object.IsArray() {
		object = object.Get("0")
	}
	if inner := first(object, "error", "errors.0"); inner.IsObject() {
		object = inner
	}
	if !object.IsObject() {
		return problem{message: body}
	}
	message := first(object, "message", "error", "detail").String()
	if raw := object.Get("metadata.raw").String(); raw != "" { // OpenRouter keeps the real reason here
		message += ": " + raw
	}
	return problem{object, cmp.Or(message, body), object.Get("code").String(), object.Get("type").Str}
}

func (p problem) is(names ...string) bool {
	return slices.Contains(names, p.code) || slices.Contains(names, p.kind)
}

// outOfQuota goes by codes alone: ordinary throttling also speaks of quota and billing.
func (p problem) outOfQuota() bool {
	return p.is("insufficient_quota", "credit_balance_exhausted", "organization_usage_limit_exceeded") ||
		strings.HasSuffix(p.code, "_spend_limit_exceeded") ||
		strings.HasSuffix(p.object.Get("details.error_code").Str, "spend_limit_reached") ||
		strings.Contains(p.object.Get("details.#.violations.#.quotaId").Raw, "PerDay")
}

func (p problem) overflows(status int) bool {
	// Groq also sends 413 for a request above its per-minute cap. Only a smaller one can help there too.
	if status == 413 || p.is("context_length_exceeded", "exceed_context_size_error", "request_too_large") {
		return true
	}
	if status == 429 || status == 401 {
		return false
	}
	text := strings.ToLower(p.message)
	if _, after, ok := strings.Cut(text, "input token count"); ok && strings.Contains(after, "exceeds") {
		return true
	}
	return slices.ContainsFunc([]string{
		"maximum context length", "context window", "prompt is too long", "available context size",
		"maximum prompt length", "reduce the length of the messages",
	}, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// window returns the context window that an overflow names, or zero.
func (p problem) window() int {
	n := int(min(tokens(p.object, "n_ctx"), 1<<30))
	text := strings.ReplaceAll(strings.ToLower(p.message), ",", "")
	for _, lead := range []string{
		"maximum context length is ", "maximum context length of ", "maximum prompt length is ",
		"available context size (", "tokens allowed (", " tokens > ",
	} {
		if _, after, ok := strings.Cut(text, lead); ok && n == 0 {
			digits := after[:len(after)-len(strings.TrimLeft(after, "0123456789"))]
			if parsed, err := strconv.ParseInt(digits, 10, 32); err == nil {
				n = int(parsed)
			}
		}
	}
	return n
}

// classify decides what a failure means, by its body first and then its status. The status is zero
// for a failure inside a stream.
func classify(status int, header fetch.Header, body string) *Error {
	p := readProblem(strings.Trim(body, " \t\r\n\uFEFF"))
	e := &Error{Kind: Fatal, Status: status, Message: cmp.Or(p.message, "no reason given")}
	if status != 0 {
		e.Message = "status " + strconv.Itoa(status) + ": " + e.Message
	} else if code, err := strconv.Atoi(cmp.Or(p.object.Get("status_code").Raw, p.code)); err == nil && code >= 400 && code < 600 {
		status = code
	}
	switch advice := header.Get("x-should-retry"); {
	case p.outOfQuota():
	case p.overflows(status):
		e.Kind, e.Window = Overflow, p.window()
	case advice == "false":
	case advice == "true", status == 408, status == 409, status == 429, status >= 500:
		e.Kind = Retry
	case status == 0 && !p.is("invalid_request_error", "authentication_error", "permission_error", "not_found_error",
		"billing_error", "invalid_api_key", "invalid_prompt", "model_not_found", "content_filter"):
		e.Kind = Retry
	case status/100 == 3:
		e.Message += " (redirects are not followed; check the base URL)"
	}
	if e.Kind == Retry {
		e.RetryAfter = retryAfter(header, p)
	}
	return e
}

func retryAfter(header fetch.Header, p problem) time.Duration {
	scaled := func(number string, unit time.Duration) time.Duration {
		n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil || !(n > 0) {
			return 0
		}
		return time.Duration(min(n*float64(unit), float64(maxRetryAfter)))
	}
	return cmp.Or(
		scaled(header.Get("retry-after-ms"), time.Millisecond),
		scaled(header.Get("retry-after"), time.Second),
		untilDate(header),
		scaled(strings.TrimSuffix(p.object.Get("details.#.retryDelay|0").Str, "s"), time.Second), // Gemini
	)
}

// untilDate measures a date in Retry-After against the server's own clock, if it gave that.
func untilDate(header fetch.Header) time.Duration {
	at, ok := httpDate(header.Get("retry-after"))
	if !ok {
		return 0
	}
	now, ok := httpDate(header.Get("date"))
	if !ok {
		now = time.Now()
	}
	return min(max(at.Sub(now), 0), maxRetryAfter)
}

func httpDate(s string) (time.Time, bool) {
	for _, layout := range []string{"Mon, 02 Jan 2006 15:04:05 GMT", "Monday, 02-Jan-06 15:04:05 GMT", time.ANSIC} {
		if t, err := time.Parse(layout, s); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// excerpt returns the start of s as one line, with no control characters.
func excerpt(s string, limit int) string {
	if len(s) > limit {
		s = strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}

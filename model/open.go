package model

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const idHint = "set PERDURE_MODEL to openai/NAME, anthropic/NAME or openai-compatible/NAME"

// Open returns the model that id names as PROVIDER/NAME, or that PERDURE_MODEL names if id is empty.
// It sends nothing. An error is one line that says what to set.
//
// The providers openai and openai-compatible read OPENAI_API_KEY and OPENAI_BASE_URL, and anthropic
// reads ANTHROPIC_API_KEY and ANTHROPIC_BASE_URL. PERDURE_CONTEXT_WINDOW, PERDURE_PRICE,
// PERDURE_IDLE_TIMEOUT and PERDURE_DIALECT give the [Options] of the same names.
func Open(id string, getenv func(string) string) (Model, error) {
	setting := func(name string) string { return strings.TrimSpace(getenv(name)) }
	if id = strings.TrimSpace(id); id == "" {
		id = setting("PERDURE_MODEL")
	}
	if id == "" {
		return nil, errors.New("no model is chosen: " + idHint)
	}
	providerName, name, _ := strings.Cut(id, "/")
	if name == "" {
		return nil, fmt.Errorf("the model %q is not PROVIDER/NAME: %s", id, idHint)
	}
	var create func(Options) (Model, error)
	prefix := "OPENAI"
	switch providerName {
	case "openai":
		create = NewOpenAI
	case "anthropic":
		create, prefix = NewAnthropic, "ANTHROPIC"
	case "openai-compatible":
		create = NewOpenAICompatible
	default:
		return nil, fmt.Errorf("unknown provider %q: %s", providerName, idHint)
	}
	o := Options{Name: name, APIKey: setting(prefix + "_API_KEY"), BaseURL: setting(prefix + "_BASE_URL")}
	switch {
	case o.BaseURL == "" && providerName == "openai-compatible":
		return nil, fmt.Errorf("%s needs a server: set OPENAI_BASE_URL, such as http://127.0.0.1:8080/v1", id)
	case o.BaseURL == "" && o.APIKey == "":
		return nil, fmt.Errorf("%s needs a key: set %s_API_KEY", id, prefix)
	}
	if err := o.readSettings(setting); err != nil {
		return nil, err
	}
	m, err := create(o)
	if errors.Is(err, errBaseURL) {
		return nil, fmt.Errorf("%s_BASE_URL: %w", prefix, err)
	}
	return m, err
}

func (o *Options) readSettings(setting func(string) string) (err error) {
	o.Dialect = Dialect(setting("PERDURE_DIALECT"))
	if s := setting("PERDURE_CONTEXT_WINDOW"); s != "" {
		if o.ContextWindow, err = strconv.Atoi(s); err != nil || o.ContextWindow <= 0 {
			return fmt.Errorf("PERDURE_CONTEXT_WINDOW is %q: set it to a number of tokens, such as 32768", s)
		}
	}
	if s := setting("PERDURE_IDLE_TIMEOUT"); s != "" {
		if o.IdleTimeout, err = time.ParseDuration(s); err != nil || o.IdleTimeout <= 0 {
			return fmt.Errorf("PERDURE_IDLE_TIMEOUT is %q: set it to a duration, such as 90s or 10m", s)
		}
	}
	if s := setting("PERDURE_PRICE"); s != "" {
		if o.Price = parsePrice(s); o.Price == nil {
			return fmt.Errorf("PERDURE_PRICE is %q: set it to INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]] "+
				"in US dollars per million tokens, such as 2,10", s)
		}
	}
	return nil
}

// parsePrice returns nil if s is malformed. A cache price that is left out is that of input.
func parsePrice(s string) *Price {
	var rates []float64
	for field := range strings.SplitSeq(s, ",") {
		rate, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
		if err != nil || rate < 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
			return nil
		}
		rates = append(rates, rate)
	}
	if len(rates) < 2 || len(rates) > 4 {
		return nil
	}
	rates = append(rates, rates[0], rates[0])
	return &Price{Input: rates[0], Output: rates[1], CacheRead: rates[2], CacheWrite: rates[3]}
}

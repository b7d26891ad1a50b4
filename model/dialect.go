package model

import (
	"slices"
	"strings"
)

// Dialect names a family of Chat Completions servers that needs requests of its own.
type Dialect string

// The dialects. The empty one is chosen from the base URL.
const (
	DialectGeneric    Dialect = "generic" // llama.cpp, Ollama, vLLM and any server not listed
	DialectOpenAI     Dialect = "openai"
	DialectAzure      Dialect = "azure"
	DialectDeepSeek   Dialect = "deepseek"
	DialectGemini     Dialect = "gemini"
	DialectGroq       Dialect = "groq"
	DialectMistral    Dialect = "mistral"
	DialectOpenRouter Dialect = "openrouter"
)

var dialects = [...]struct {
	dialect Dialect
	domain  string
}{
	{DialectOpenAI, "api.openai.com"},
	{DialectAzure, "azure.com"},
	{DialectDeepSeek, "deepseek.com"},
	{DialectGemini, "googleapis.com"},
	{DialectGroq, "groq.com"},
	{DialectMistral, "mistral.ai"},
	{DialectOpenRouter, "openrouter.ai"},
}

func dialectOf(host string) Dialect {
	for _, d := range dialects {
		if strings.HasSuffix("."+strings.ToLower(host), "."+d.domain) {
			return d.dialect
		}
	}
	return DialectGeneric
}

func dialectNames() []string {
	names := []string{string(DialectGeneric)}
	for _, d := range dialects {
		names = append(names, string(d.dialect))
	}
	return names
}

func (d Dialect) in(list ...Dialect) bool { return slices.Contains(list, d) }

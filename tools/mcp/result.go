package mcp

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
)

// block is one piece of a result's content, or the resource inside one.
type block struct {
	Type        string `json:"type"`
	Text        string `json:"text"`
	Data        string `json:"data"`
	Blob        string `json:"blob"`
	MediaType   string `json:"mimeType"`
	URI         string `json:"uri"`
	Name        string `json:"name"`
	Description string `json:"description"`
	Resource    *block `json:"resource"`
}

// render turns a CallToolResult into what the model sees. Structured content is also in the details.
func (s *server) render(raw json.RawMessage) core.Result {
	var answer struct {
		Content    []block         `json:"content"`
		Structured json.RawMessage `json:"structuredContent"`
		IsError    bool            `json:"isError"`
	}
	if err := json.Unmarshal(raw, &answer); err != nil {
		return core.Result{Text: "The server ran the call, but its answer is malformed: " + err.Error(), Failed: true}
	}
	result := core.Result{Failed: answer.IsError}
	var texts []string
	for _, b := range answer.Content {
		if b.Type == "resource" && b.Resource != nil {
			b = *b.Resource
			b.Type = "resource"
		}
		image, err := base64.StdEncoding.DecodeString(cmp.Or(b.Data, b.Blob))
		switch {
		case b.Type == "text":
			texts = append(texts, b.Text)
		case b.Type == "resource_link":
			texts = append(texts, strings.TrimSpace(fmt.Sprintf("[resource %s] %s %s", b.URI, b.Name, b.Description)))
		case b.Type == "resource" && b.Blob == "":
			texts = append(texts, fmt.Sprintf("[resource %s]\n%s", b.URI, b.Text))
		case strings.HasPrefix(b.MediaType, "image/") && err == nil:
			result.Images = append(result.Images, model.Image{MediaType: b.MediaType, Data: image})
		default:
			texts = append(texts, fmt.Sprintf("[left out: %s]", strings.Join(strings.Fields(b.Type+" "+b.MediaType+" "+b.URI), " ")))
		}
	}
	if structured := s.clean(answer.Structured); structured != nil && string(structured) != "null" {
		result.Details = slices.Concat([]byte(`{"structured":`), structured, []byte("}"))
		// A server is to repeat it as text, so it is added only where there is none.
		if !slices.ContainsFunc(answer.Content, func(b block) bool { return b.Type == "text" && b.Text != "" }) {
			texts = append(texts, string(structured))
		}
	}
	if result.Text = hide(strings.Join(texts, "\n"), s.secrets); result.Text == "" && len(result.Images) == 0 {
		result.Text = "(no content)"
	}
	return result
}

package chatserver

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/perdure/perdure/model"
)

const maxRequestBytes = 256 << 20

type function struct {
	Name        string          `json:"name,omitempty"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   string          `json:"arguments"`
}

type toolCall struct {
	Index    int      `json:"index"`
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type request struct {
	Stream   bool
	Tools    []struct{ Function function }
	Messages []struct {
		Role      string
		Content   content
		Reasoning string     `json:"reasoning_content"`
		CallID    string     `json:"tool_call_id"`
		Calls     []toolCall `json:"tool_calls"`
	}
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
}

// content is a string, null, or a list of parts.
type content struct {
	text   string
	images []model.Image
}

func (c *content) UnmarshalJSON(b []byte) error {
	if b[0] != '[' {
		return json.Unmarshal(b, &c.text)
	}
	var parts []struct {
		Text  string
		Image *struct{ URL string } `json:"image_url"`
	}
	if err := json.Unmarshal(b, &parts); err != nil {
		return err
	}
	var text strings.Builder
	for _, part := range parts {
		if text.WriteString(part.Text); part.Image == nil {
			continue
		}
		mediaType, encoded, ok := strings.Cut(strings.TrimPrefix(part.Image.URL, "data:"), ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if !ok || err != nil {
			return errors.New("an image must be a base64 data URL")
		}
		c.images = append(c.images, model.Image{MediaType: mediaType, Data: data})
	}
	c.text = text.String()
	return nil
}

func readRequest(body io.Reader) (*model.Request, error) {
	if body == nil {
		return nil, errors.New("the request has no body")
	}
	var in request
	if err := json.NewDecoder(io.LimitReader(body, maxRequestBytes)).Decode(&in); err != nil {
		return nil, fmt.Errorf("the request is not a chat completion of at most %d MiB: %w", maxRequestBytes>>20, err)
	}
	if !in.Stream {
		return nil, errors.New(`only "stream":true is supported`)
	}
	req := &model.Request{History: &model.History{}, MaxTokens: cmp.Or(in.MaxCompletionTokens, in.MaxTokens)}
	for _, t := range in.Tools {
		req.Tools = append(req.Tools, model.ToolSpec{
			Name: t.Function.Name, Description: t.Function.Description, Schema: t.Function.Parameters,
		})
	}
	for i, m := range in.Messages {
		if m.Role == "system" || m.Role == "developer" {
			req.Instructions += m.Content.text
			continue
		}
		message := model.Message{
			Role: model.Role(m.Role), CallID: m.CallID, Reasoning: m.Reasoning,
			Text: m.Content.text, Images: m.Content.images,
		}
		for _, c := range m.Calls {
			args := []byte(c.Function.Arguments)
			if c.ID == "" || c.Function.Name == "" || !json.Valid(args) {
				return nil, fmt.Errorf("message %d: a call needs an id, a name and JSON arguments", i)
			}
			message.Calls = append(message.Calls, model.Call{ID: c.ID, Name: c.Function.Name, Args: args})
		}
		req.History.Add(message)
	}
	return req, nil
}

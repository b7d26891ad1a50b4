package mcpwire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// MaxTools and maxListBytes bound one server's list.
	MaxTools     = 5000
	maxListBytes = 6 << 20
	// maxRounds bounds how often one call is sent back for more input.
	maxRounds = 16

	methodCall   = "tools/call"
	methodElicit = "elicitation/create"
)

// Tool is a tool as its server describes it.
type Tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"inputSchema,omitempty"`
	OutputSchema json.RawMessage `json:"outputSchema,omitempty"`
}

// Listing is what a server offers.
type Listing struct {
	Protocol     string `json:"protocol,omitempty"`
	Server       string `json:"server,omitempty"`
	Instructions string `json:"instructions,omitempty"`
	Tools        []Tool `json:"tools,omitempty"`
	// Skipped says which tools cannot be used, and why.
	Skipped []string `json:"skipped,omitempty"`
	// TTL is how many milliseconds the server says that the list holds, or zero.
	TTL int64 `json:"ttl,omitempty"`
}

// List returns all pages of the server's tools.
func (c *Client) List(ctx context.Context) (Listing, error) {
	c.changed.Store(false)
	var list Listing
	params, size, seen := object{}, 0, map[string]bool{}
	for cursors := map[string]bool{}; ; {
		result, s, err := c.request(ctx, "tools/list", params, func(*exchange) {})
		if refusal, ok := errors.AsType[*rpcError](err); ok && refusal.Code == codeNoMethod {
			result, err = encode(object{}), nil // it offers other things than tools
		}
		if err != nil {
			return Listing{}, err
		}
		var page struct {
			Tools      []Tool  `json:"tools"`
			NextCursor string  `json:"nextCursor"`
			TTL        float64 `json:"ttlMs"`
		}
		if err := json.Unmarshal(result, &page); err != nil {
			return Listing{}, fmt.Errorf("the server's list of tools is malformed: %w", err)
		}
		list.Protocol, list.Instructions, list.TTL = s.ProtocolVersion, s.Instructions, int64(min(max(page.TTL, 0), 1e12))
		list.Server = strings.TrimSpace(s.ServerInfo.Name + " " + s.ServerInfo.Version)
		for _, tool := range page.Tools {
			if err := c.admit(s, &tool); err != nil {
				list.Skipped = append(list.Skipped, fmt.Sprintf("%.128s: %v", tool.Name, err))
			} else if !seen[tool.Name] {
				list.Tools, seen[tool.Name] = append(list.Tools, tool), true
			}
		}
		switch size += len(result); {
		case size > maxListBytes || len(list.Tools)+len(list.Skipped) > MaxTools || len(cursors) > MaxTools:
			return Listing{}, fmt.Errorf("the server's list is over the limit of %d tools or 6 MiB", MaxTools)
		case page.NextCursor == "":
			return list, nil
		case cursors[page.NextCursor]:
			return Listing{}, errors.New("the pages of the server's list of tools go round in a circle")
		}
		params["cursor"], cursors[page.NextCursor] = page.NextCursor, true
	}
}

// admit checks a tool, and completes its schema with what model providers insist on.
func (c *Client) admit(s *session, tool *Tool) error {
	var schema map[string]json.RawMessage
	if tool.Name == "" {
		return errors.New("it has no name")
	}
	if tool.InputSchema != nil && json.Unmarshal(tool.InputSchema, &schema) != nil || schema["type"] != nil && string(schema["type"]) != `"object"` {
		return errors.New("its input schema does not describe an object")
	}
	if schema["type"] == nil || schema["properties"] == nil {
		whole := object{"type": "object", "properties": object{}}
		for name, value := range schema {
			whole[name] = value
		}
		tool.InputSchema = encode(whole)
	}
	if _, overHTTP := c.transport.(*httpTransport); overHTTP && s.modern() {
		_, err := headerArguments(tool.InputSchema)
		return err
	}
	return nil
}

// Outcome is the answer to a call.
type Outcome struct {
	// Result is the protocol's CallToolResult.
	Result json.RawMessage `json:"result"`
	// Changed says that the server's list of tools may be another now.
	Changed bool `json:"changed,omitempty"`
}

// Call calls a tool, once. The filler may be nil.
func (c *Client) Call(ctx context.Context, tool Tool, arguments json.RawMessage, fill Filler) (Outcome, error) {
	params := object{"name": tool.Name, "arguments": arguments}
	for range maxRounds {
		result, s, err := c.request(ctx, methodCall, params, func(x *exchange) {
			x.serve, x.listen = c.server(fill), fill != nil
			if x.session.modern() {
				x.header = callHeader(tool, arguments)
			}
		})
		if err != nil {
			return Outcome{}, err
		}
		var more struct {
			ResultType    string             `json:"resultType"`
			RequestState  json.RawMessage    `json:"requestState"`
			InputRequests map[string]message `json:"inputRequests"`
		}
		if _ = json.Unmarshal(result, &more); more.ResultType != "input_required" {
			// The notice of a change may come after the answer, or on a stream that is not open.
			return Outcome{result, c.changed.Load() || s.Capabilities.Tools.ListChanged}, nil
		}
		params = object{"name": tool.Name, "arguments": arguments}
		if more.RequestState != nil {
			params["requestState"] = more.RequestState
		}
		responses := object{}
		for key, request := range more.InputRequests {
			if request.Method != methodElicit {
				return Outcome{}, fmt.Errorf("the server needs %.80q, which this client does not offer", request.Method)
			}
			responses[key] = fill.answer(ctx, request.Params)
			params["inputResponses"] = responses
		}
	}
	return Outcome{}, fmt.Errorf("the server asked for more input %d times in one call", maxRounds)
}

// Filler fills in a form of the server's, or returns false to decline.
type Filler func(ctx context.Context, message string, schema json.RawMessage) (values map[string]any, ok bool)

func (fill Filler) answer(ctx context.Context, params json.RawMessage) object {
	var form struct {
		Mode    string          `json:"mode"`
		Message string          `json:"message"`
		Schema  json.RawMessage `json:"requestedSchema"`
	}
	var schema struct {
		Properties map[string]struct {
			Default json.RawMessage `json:"default"`
		} `json:"properties"`
	}
	declined := object{"action": "decline"}
	if fill == nil || json.Unmarshal(params, &form) != nil || form.Mode == "url" || json.Unmarshal(form.Schema, &schema) != nil {
		return declined
	}
	values, ok := fill(ctx, form.Message, form.Schema)
	content := object{}
	for name, field := range schema.Properties {
		if value, given := values[name]; given {
			content[name] = value
		} else if field.Default != nil {
			content[name] = field.Default
		}
	}
	if !ok || encode(content) == nil {
		return declined
	}
	return object{"action": "accept", "content": content}
}

// Unknown tells a model what to make of [ErrCutOff].
const Unknown = "The call may or may not have happened, and it was not repeated: check before you repeat it."

// WithTimeout bounds a call, with a cause that reads well in its error.
func WithTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("timed out after %v", limit))
}

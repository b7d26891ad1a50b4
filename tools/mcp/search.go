package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

const (
	searchName = "tool_search"
	// maxLoaded keeps a request within the 128 tools that providers take. Past it, the tools that
	// were found longest ago are hidden again.
	maxLoaded                = 64
	defaultFound, mostFound  = 5, 20
	maxQueryWords, briefText = 32, 300

	searchDescription = "Find tools of the connected MCP servers by keywords or by name, and load them so that you can call them from your next turn."
	searchSchema      = `{"type":"object","properties":{` +
		`"query":{"type":"string","description":"keywords for what the tool does, or names of tools or of a server"},` +
		`"limit":{"type":"integer","description":"the most tools to load; default 5, at most 20"}},"required":["query"]}`
)

// loadedDoc lists the tools that a conversation has found, oldest first.
var loadedDoc = durable.NewDocument[[]string]("mcp.loaded", 1)

// onDemand hides the tools that the conversation has not loaded, and adds the one that loads them.
func onDemand(ctx context.Context, conv *core.Conversation, tools []core.Tool) ([]core.Tool, error) {
	var loaded []string
	if err := conv.View(ctx, func(tx *durable.Tx) error {
		loaded, _ = loadedDoc.Get(tx)
		return nil
	}); err != nil {
		return nil, err
	}
	for i := range tools {
		tools[i].Hidden = !slices.Contains(loaded, tools[i].Name)
	}
	return append([]core.Tool{core.NewRawTool(searchName, searchDescription, []byte(searchSchema), search).Safe()}, tools...), nil
}

func search(ctx context.Context, call *core.Call) (core.Result, error) {
	var args struct {
		Query string  `json:"query"`
		Limit float64 `json:"limit"`
	}
	if err := json.Unmarshal(call.Args, &args); err != nil {
		return core.Result{}, err
	}
	// The call's tools are those that the conversation's settings allow.
	ours := slices.DeleteFunc(call.Tools(), func(t core.Tool) bool { return !strings.HasPrefix(t.Name, "mcp__") })
	found := rank(ours, args.Query)
	if len(found) == 0 {
		return core.Result{Text: fmt.Sprintf("None of the %d tools matches. Try other words, or a server's name.", len(ours))}, nil
	}
	limit := int(min(max(cmp.Or(args.Limit, defaultFound), 1), mostFound))
	text := fmt.Sprintf("Loaded %d of %d matching tools:", min(limit, len(found)), len(found))
	found = found[:min(limit, len(found))]
	for _, tool := range found {
		text += fmt.Sprintf("\n- %s: %.*s", tool.Name, briefText, strings.Join(strings.Fields(tool.Description), " "))
	}
	return core.Result{Text: text}, call.Conversation().Update(ctx, func(tx *durable.Tx) error {
		loaded := loadedDoc.Edit(tx)
		for _, tool := range found {
			*loaded = append(slices.DeleteFunc(*loaded, func(name string) bool { return name == tool.Name }), tool.Name)
		}
		*loaded = (*loaded)[max(len(*loaded)-maxLoaded, 0):]
		return nil
	})
}

// rank returns the tools that match, best first. A word counts for more the fewer tools have it,
// and for more in a name than in a description.
func rank(tools []core.Tool, query string) (found []core.Tool) {
	const inName, wholeName = 3, 1000
	query = strings.ToLower(query)
	words := strings.FieldsFunc(query, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	names, texts, scores := make([]string, len(tools)), make([]string, len(tools)), make([]float64, len(tools))
	asked := strings.FieldsFunc(query, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, tool := range tools {
		names[i], texts[i] = strings.ToLower(strings.TrimPrefix(tool.Name, "mcp__")), strings.ToLower(tool.Description)
		_, own, _ := strings.Cut(names[i], "__")
		if slices.Contains(asked, own) || slices.Contains(asked, "mcp__"+names[i]) {
			scores[i] = wholeName
		}
	}
	for _, word := range words[:min(len(words), maxQueryWords)] {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		weights, matching := make([]float64, len(tools)), 0.0
		for i := range tools {
			if strings.Contains(names[i], word) {
				weights[i] = inName
			}
			if strings.Contains(texts[i], word) {
				weights[i]++
			}
			matching += min(weights[i], 1)
		}
		for i, weight := range weights {
			scores[i] += weight * math.Log(1+float64(len(tools))/max(matching, 1))
		}
	}
	var order []int
	for i, score := range scores {
		if score > 0 {
			order = append(order, i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	for _, i := range order {
		found = append(found, tools[i])
	}
	return found
}

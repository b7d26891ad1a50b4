package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/model"
)

// active is what a conversation holds in memory while its run is at work. It is only a cache, and
// belongs to the run's current phase.
type active struct {
	window window
	// prompt is the system prompt, and promptFor what it was made from.
	prompt, promptFor string
	// nonce is the operation nonce that this process drew. No other may be counted on from.
	nonce string
	env   *env.Info
	// calls are those of the reply at position callsAt.
	calls   []model.Call
	callsAt int64
}

func (s *Space) activate(conversationID string) *active {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.active[conversationID]
	if a == nil {
		a = &active{}
		s.active[conversationID] = a
	}
	return a
}

func (s *Space) deactivate(conversationID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.active, conversationID)
}

// profile is the agent as one conversation has it just now.
type profile struct {
	extensions []Extension
	revision   int
	tools      []Tool
}

func (s *Space) profile(ctx context.Context, conv *Conversation, settings *Settings) (*profile, error) {
	p := &profile{}
	var all []Extension
	all, p.revision = s.installed()
	for i, x := range all {
		if i > 0 && !slices.Contains(settings.Extensions, x.Name) && (x.Optional || settings.Extensions != nil) {
			continue
		}
		p.extensions = append(p.extensions, x)
		p.tools = append(p.tools, x.Tools...)
	}
	// These come last, so that they displace no fixed tool and the start of the prompt stays the same.
	for _, x := range p.extensions {
		if x.MoreTools == nil {
			continue
		}
		more, err := x.MoreTools(ctx, conv)
		if err != nil {
			return nil, fmt.Errorf("the extension %s: %w", x.Name, err)
		}
		taken := make(map[string]bool, len(p.tools)+len(more))
		for _, t := range p.tools {
			taken[t.Name] = true
		}
		p.tools = slices.Grow(p.tools, len(more))
		for _, t := range more {
			if t.run != nil && !taken[t.Name] {
				p.tools, taken[t.Name] = append(p.tools, t), true
			}
		}
	}
	if settings.Tools != nil {
		p.tools = slices.DeleteFunc(p.tools, func(t Tool) bool {
			return !slices.ContainsFunc(settings.Tools, func(pattern string) bool { return matches(pattern, t.Name) })
		})
	}
	return p, nil
}

func (p *profile) tool(name string) *Tool {
	for i := range p.tools {
		if p.tools[i].Name == name {
			return &p.tools[i]
		}
	}
	return nil
}

func (p *profile) hasHook(has func(*Hooks) bool) bool {
	for i := range p.extensions {
		if has(&p.extensions[i].Hooks) {
			return true
		}
	}
	return false
}

// eachHook calls fn for the agent's hooks and then each extension's, until one fails.
func (p *profile) eachHook(fn func(*Hooks) error) error {
	for i := range p.extensions {
		if err := fn(&p.extensions[i].Hooks); err != nil {
			return err
		}
	}
	return nil
}

// specs leaves out shell tools where there is known to be no shell.
func (p *profile) specs(info *env.Info) []model.ToolSpec {
	specs := make([]model.ToolSpec, 0, len(p.tools))
	for _, t := range p.tools {
		if !t.Hidden && (!t.Shell || info == nil || info.Shell) {
			specs = append(specs, model.ToolSpec{Name: t.Name, Description: t.Description, Schema: t.schema.raw})
		}
	}
	return specs
}

func (p *profile) instructions(ctx context.Context, conv *Conversation, a *active, rec *conversationRecord) (string, error) {
	settings := &rec.Settings
	own := cmp.Or(settings.Instructions, conv.space.cfg.Agent.Instructions)
	madeFrom := fmt.Sprint(p.revision, rec.Boundary, rec.Isolated, settings.Extensions == nil, settings.Extensions, settings.Instructions)
	if a.promptFor == madeFrom {
		return a.prompt, nil
	}
	sections := []string{own}
	for _, x := range p.extensions {
		sections = append(sections, x.Instructions)
		if x.Prompt != nil {
			section, err := x.Prompt(ctx, conv)
			if err != nil {
				return "", fmt.Errorf("the extension %s: %w", x.Name, err)
			}
			sections = append(sections, section)
		}
	}
	sections = slices.DeleteFunc(sections, func(s string) bool { return s == "" })
	a.prompt, a.promptFor = strings.Join(sections, "\n\n"), madeFrom
	return a.prompt, nil
}

// probeEnv learns about the environment once a run, if any tool may need it. A runner that does
// not answer quickly is left to the calls, which can wait.
func (s *Space) probeEnv(ctx context.Context, a *active, p *profile) (down bool) {
	if a.env != nil || s.env == nil || !slices.ContainsFunc(p.tools, func(t Tool) bool { return t.Shell || t.Replay == Reattach }) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if info, err := s.env.Info(ctx); err == nil {
		a.env = &info
	}
	return a.env == nil
}

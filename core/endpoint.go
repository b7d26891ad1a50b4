package core

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Endpoint is an operation of an extension that people and programs can use from outside a run:
// through [Space.Request], the HTTP API, the command line and the UI.
type Endpoint struct {
	// ReadOnly endpoints need only the right to read the space. Others need that to administer it.
	ReadOnly bool
	run      func(ctx context.Context, s *Space, in json.RawMessage) (any, error)
}

// NewEndpoint makes an endpoint of a function whose input and output are JSON.
func NewEndpoint[In, Out any](fn func(ctx context.Context, s *Space, in In) (Out, error)) Endpoint {
	return Endpoint{run: func(ctx context.Context, s *Space, raw json.RawMessage) (any, error) {
		var in In
		if len(raw) > 0 {
			if err := json.Unmarshal(raw, &in); err != nil {
				return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
			}
		}
		return fn(ctx, s, in)
	}}
}

// Reads returns the endpoint marked as read-only.
func (e Endpoint) Reads() Endpoint {
	e.ReadOnly = true
	return e
}

// Endpoint finds an endpoint of an installed extension, or fails with [ErrNotFound].
func (s *Space) Endpoint(extension, name string) (Endpoint, error) {
	extensions, _ := s.installed()
	for _, x := range extensions {
		if e := x.Endpoints[name]; x.Name == extension && e.run != nil {
			return e, nil
		}
	}
	return Endpoint{}, notFound("endpoint", extension+"/"+name)
}

// Request calls an endpoint of an installed extension.
func (s *Space) Request(ctx context.Context, extension, name string, in json.RawMessage) (out any, err error) {
	e, err := s.Endpoint(extension, name)
	if err != nil {
		return nil, err
	}
	err = protect(func() (err error) {
		out, err = e.run(s.within(ctx), s, in)
		return err
	})
	return out, err
}

// ExtensionInfo describes an installed extension. The agent's own tools are under the empty name.
type ExtensionInfo struct {
	Name      string   `json:"name"`
	Optional  bool     `json:"optional,omitempty"`
	Tools     []string `json:"tools,omitempty"`
	Endpoints []string `json:"endpoints,omitempty"`
}

// Extensions lists what is installed.
func (s *Space) Extensions() (list []ExtensionInfo) {
	extensions, _ := s.installed()
	for _, x := range extensions {
		info := ExtensionInfo{Name: x.Name, Optional: x.Optional, Endpoints: slices.Sorted(maps.Keys(x.Endpoints))}
		for _, t := range x.Tools {
			info.Tools = append(info.Tools, t.Name)
		}
		list = append(list, info)
	}
	return list
}

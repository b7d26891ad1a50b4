package api

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// route is one row of the table. The OpenAPI description is made from these.
type route struct {
	// In a path, {space} and {name}, a conversation's, are what the authorizer is asked about.
	method, path string
	action       Action
	serve        func(*call) error
	summary      string

	// parameters lists those of the query, as "name:type" with spaces between.
	parameters string
	// in and out are values of the types of the two bodies, or a [mediaType].
	in, out any
	// status is that of success. It defaults to 200, or to 204 where there is no out.
	status int
	// message routes take a body of up to [Config.MaxMessageBody].
	message bool

	// lookup sets [Access.Lookup]; serve must then call authorizeIn.
	lookup bool
	// guard replaces the usual question to the authorizer.
	guard func(*call) error
	// spaceless routes open no space. defaultSpace ones name none, and are for [DefaultSpace].
	spaceless, defaultSpace bool
	// foreign routes belong to another protocol, whose requests have members that mean nothing here.
	foreign bool

	segments []string
}

// mediaType stands for a body that is not one JSON value.
type mediaType string

// routes is made on first use, since a module must start quickly.
var routes = sync.OnceValue(func() []route {
	table := slices.Concat(conversationRoutes(), spaceRoutes(), openAIRoutes(), agUIRoutes(), archiveRoutes())
	for i := range table {
		r := &table[i]
		r.segments = strings.Split(r.path, "/")
		if r.out == nil {
			r.status = cmp.Or(r.status, 204)
		}
		r.status = cmp.Or(r.status, 200)
	}
	return table
})

func (r *route) fits(segments []string) bool {
	return slices.EqualFunc(r.segments, segments, func(pattern, segment string) bool {
		return pattern == segment || segment != "" && strings.HasPrefix(pattern, "{")
	})
}

// match cuts the path before it is unescaped, so that a name may hold any character.
func (c *call) match(escapedPath string) error {
	segments := strings.Split(escapedPath, "/")
	var allowed []string
	table := routes()
	for i := range table {
		r := &table[i]
		if !r.fits(segments) {
			continue
		}
		if r.method != cmp.Or(c.req.Method, "GET") {
			allowed = append(allowed, r.method)
			continue
		}
		c.route, c.params = r, map[string]string{}
		for j, pattern := range r.segments {
			if strings.HasPrefix(pattern, "{") {
				c.params[pattern[1:len(pattern)-1]], _ = url.PathUnescape(segments[j]) // url.Parse has checked the escapes
			}
		}
		return nil
	}
	if allowed != nil {
		c.header["allow"] = strings.Join(allowed, ", ")
		return &failure{405, "method_not_allowed", "this path takes " + c.header["allow"]}
	}
	return &failure{404, "no_route", "there is no such route"}
}

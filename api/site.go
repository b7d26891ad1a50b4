package api

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// checkSite refuses a request that a foreign page made, directly or by pointing a name of its own
// at this server's address.
func (c *call) checkSite(u *url.URL) error {
	cfg := &c.server.cfg
	host := cmp.Or(c.req.Header["host"], u.Host)
	for _, named := range []string{host, u.Host} {
		if name := (&url.URL{Host: named}).Hostname(); !ownHost(strings.ToLower(name), cfg.Hosts) {
			return &failure{403, "foreign_host", fmt.Sprintf("this server is not known as %.100q; if it is, add that name to PERDURE_HOSTS", name)}
		}
	}
	origin, sent := c.req.Header["origin"]
	// The scheme is not compared, since a proxy may have ended TLS.
	if !sent || strings.EqualFold(origin, "http://"+host) || strings.EqualFold(origin, "https://"+host) {
		return nil
	}
	if !slices.ContainsFunc(cfg.Origins, func(o string) bool { return o == "*" || strings.EqualFold(strings.TrimSuffix(o, "/"), origin) }) {
		return &failure{403, "foreign_origin", fmt.Sprintf("pages from %.100q may not call this server; to let them, add it to PERDURE_ORIGINS", origin)}
	}
	c.header["access-control-allow-origin"], c.header["vary"] = origin, "origin"
	c.header["access-control-expose-headers"] = "retry-after, perdure-conversation, perdure-submission, x-should-retry"
	return nil
}

func ownHost(name string, hosts []string) bool {
	// No one else's DNS decides where these lead.
	if _, err := netip.ParseAddr(name); err == nil || name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return true
	}
	return slices.ContainsFunc(hosts, func(host string) bool {
		host = strings.ToLower((&url.URL{Host: host}).Hostname())
		return host == "*" || host == name || strings.HasPrefix(host, "*.") && strings.HasSuffix(name, host[1:])
	})
}

func (c *call) allowPreflight() {
	c.header["access-control-allow-methods"] = "GET, POST, PUT, DELETE"
	c.header["access-control-allow-headers"] = cmp.Or(c.req.Header["access-control-request-headers"], "authorization")
	c.header["access-control-max-age"] = "600"
}

// Package clients tests the API with the real clients of its protocols, natively and on the hosts
// of the stock module.
package clients

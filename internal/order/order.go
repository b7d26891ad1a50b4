// Package order sorts slices in portable code. Each type that slices.SortFunc is used with adds
// about 30 kB to a Wasm module; here they all share one sort.
package order

import (
	"cmp"
	"sort"
)

// By sorts s by a key. Equal elements end up in no particular order, but always in the same one.
func By[T any, K cmp.Ordered](s []T, key func(*T) K) {
	if len(s) > 1 {
		sort.Slice(s, func(i, j int) bool { return key(&s[i]) < key(&s[j]) })
	}
}

// StableBy is [By] that keeps equal elements in their order.
func StableBy[T any, K cmp.Ordered](s []T, key func(*T) K) {
	sort.SliceStable(s, func(i, j int) bool { return key(&s[i]) < key(&s[j]) })
}

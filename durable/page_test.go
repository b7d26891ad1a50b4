package durable_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/perdure/perdure/durable"
)

func TestAPageEndsAtItsBytesAndSkipsNothing(t *testing.T) {
	docs := durable.NewDocument[string]("paged", 1)
	withRig(t, nil, func(r *rig) {
		r.update(func(tx *durable.Tx) {
			for _, key := range []string{"a", "c", "d", "e"} {
				docs.At(key).Set(tx, strings.Repeat("x", 1000))
			}
		})
		r.update(func(tx *durable.Tx) {
			docs.At("b").Set(tx, "new")
			docs.At("f").Set(tx, "new")
			keys := ""
			for _, item := range docs.List(tx, durable.Page{Bytes: 2500}) {
				keys += item.Key
			}
			assert.Equal(t, "abc", keys)
		})
	})
}

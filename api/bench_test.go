//go:build !wasip1

package api

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
)

// One operation is a word reaching 500 watchers over real connections, which this process also reads.
func BenchmarkAWordTo500Watchers(b *testing.B) {
	s := newSite(b)
	words := s.dictate()
	screens := make([]*screen, 500)
	for i := range screens {
		screens[i] = s.watch(chat)
	}
	s.send(chat)
	said := 0
	for b.Loop() {
		words <- "word "
		said += len("word ")
		for _, sc := range screens {
			sc.until(func() bool { return len(sc.text) == said })
		}
	}
}

func BenchmarkList10000Conversations(b *testing.B) {
	const count = 10_000
	s := newSite(b)
	opened := s.held()
	for i := range count {
		require.NoError(b, opened.Conversation(fmt.Sprint("conversation ", i)).Configure(b.Context(), core.Settings{}))
	}
	for b.Loop() {
		listed := 0
		for page := (conversationList{Next: "a"}); page.Next != ""; listed += len(page.Conversations) {
			res := s.begin("GET", space+"/conversations?limit=1000&after="+url.QueryEscape(page.Next), nil)
			page = conversationList{}
			require.NoError(b, json.NewDecoder(res.Body).Decode(&page))
		}
		require.Equal(b, count, listed)
	}
}

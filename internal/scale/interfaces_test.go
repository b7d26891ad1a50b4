//go:build linux

package scale

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// lastWord ends each of the model's answers.
const lastWord = "done"

// replying is a model whose first reply is made of the deltas that first sends.
func replying(b *testing.B, first func(send func(delta object))) *provider {
	p := newProvider(b)
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !asked.Swap(true) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("content-type", "text/event-stream")
			first(func(delta object) {
				chunk, _ := json.Marshal(object{"choices": []object{{"delta": delta}}})
				_, _ = fmt.Fprintf(w, "data: %s\n\n", chunk)
				_ = http.NewResponseController(w).Flush()
			})
			_, _ = io.WriteString(w, "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n")
			return
		}
		p.ServeHTTP(w, r)
	}))
	b.Cleanup(server.Close)
	p.vars["OPENAI_BASE_URL"] = server.URL + "/v1"
	return p
}

// speaking is a model that answers in n deltas, slowly enough that few are merged.
func speaking(delta string) func(b *testing.B, n int) *provider {
	return func(b *testing.B, n int) *provider {
		return replying(b, func(send func(object)) {
			for range n {
				send(object{"content": delta})
				time.Sleep(time.Millisecond)
			}
			send(object{"content": "\n" + lastWord})
		})
	}
}

// printing is a model that runs a command which prints a line every 50 ms.
func printing(b *testing.B, lines int) *provider {
	args, _ := json.Marshal(object{"command": fmt.Sprintf(`for i in {1..%d}; do printf '%%0999d\n' $i; sleep 0.05; done`, lines)})
	return replying(b, func(send func(object)) {
		send(object{"tool_calls": []object{{"index": 0, "id": "c", "function": object{"name": "bash", "arguments": string(args)}}}})
	})
}

func turning(b *testing.B, n int) *provider {
	p := newProvider(b)
	p.calls.Store(int64(n))
	return p
}

// weigh reports the processor time of a job at ten times its usual size, the bytes sent, and their growth.
func weigh(b *testing.B, name string, usual int, job func(b *testing.B, n int) spent) {
	b.Run(name, func(b *testing.B) {
		var small, large spent
		for b.Loop() {
			small, large = job(b, usual), job(b, 10*usual)
		}
		b.ReportMetric(float64(large.processor), "ns/op")
		b.ReportMetric(float64(10*usual), "size")
		b.ReportMetric(float64(large.processor)/float64(small.processor), "growth")
		b.ReportMetric(float64(large.sent)/1000, "sent-kB")
		b.ReportMetric(float64(large.sent)/float64(small.sent), "sent-growth")
	})
}

// inQueue has n callers each wait for a message of their own in one conversation.
func inQueue(send func(d *desk, space string) (await func() int64)) func(b *testing.B, n int) spent {
	return func(b *testing.B, n int) spent {
		queued := make(chan struct{})
		d := newDesk(b, replying(b, func(send func(object)) {
			select {
			case <-queued:
				send(object{"content": lastWord})
			case <-b.Context().Done():
			}
		}))
		return d.served(func(space string) int64 {
			var callers sync.WaitGroup
			var sent atomic.Int64
			for range n {
				await := send(d, space)
				callers.Go(func() { sent.Add(await()) })
			}
			close(queued)
			callers.Wait()
			return sent.Load()
		})
	}
}

func longPoll(d *desk, space string) func() int64 {
	var accepted struct{ Submission string }
	request(d.B, "POST", space+"/conversations/c/messages", object{"text": "go on"}, &accepted)
	return func() int64 {
		sent, _ := io.Copy(io.Discard, d.open("GET", space+"/submissions/"+accepted.Submission+"?wait=200", nil))
		return sent
	}
}

func chatStream(d *desk, space string) func() int64 {
	stream := d.open("POST", space+"/chat/completions", object{"stream": true, "messages": chatOf(1), "metadata": object{"conversation": "c"}})
	return func() int64 { return d.readUntil(stream, "[DONE]") }
}

// BenchmarkInterfaces drives the interfaces that users call. A command's time includes its start.
func BenchmarkInterfaces(b *testing.B) {
	for _, w := range []struct {
		name  string
		usual int
		model func(b *testing.B, n int) *provider
		faces []face
	}{
		{"answer-deltas", 150, speaking("Some **words** of an answer, which goes on and on for a line.\n"), []face{jsonRun, terminal, events, openAI, editor}},
		{"one-line-deltas", 300, speaking(strings.Repeat("word ", 100)), []face{chat}},
		{"output-kB", 5, printing, []face{events, editor}},
		{"turns", 50, turning, []face{agUI, editor}},
	} {
		for _, f := range w.faces {
			weigh(b, w.name+"/"+f.name, w.usual, func(b *testing.B, n int) spent { return f.answer(newDesk(b, w.model(b, n))) })
		}
	}
	weigh(b, "history/chat-completions", 2000, func(b *testing.B, n int) spent { return newDesk(b, newProvider(b)).completeChat(n) })
	weigh(b, "queued/long-polls", 50, inQueue(longPoll))
	weigh(b, "queued/chat-completions", 50, inQueue(chatStream))
}

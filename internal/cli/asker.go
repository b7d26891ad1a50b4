//go:build !wasip1

package cli

import (
	"bufio"
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/screen"
)

// typedLines delivers the lines of standard input, and closes at its end.
var typedLines = sync.OnceValue(func() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		in := bufio.NewScanner(os.Stdin)
		for in.Buffer(nil, core.MaxMessageBytes); in.Scan(); {
			lines <- in.Text()
		}
		errTyping = in.Err()
	}()
	return lines
})

// errTyping is why typedLines closed, if that was not the end of the input.
var errTyping error

// asker puts questions to a person, one at a time.
type asker struct {
	screen *screen.Screen
	asked  *core.Question
}

// ask shows the first question, unless one that still waits has been shown.
func (a *asker) ask(questions []core.Question) {
	if a.asked != nil && slices.ContainsFunc(questions, func(q core.Question) bool { return q.ID == a.asked.ID }) {
		return
	}
	if a.asked = nil; len(questions) > 0 {
		a.asked = &questions[0]
		a.screen.Update(append(a.screen.Question(*a.asked), a.screen.Paint(screen.Yellow, a.prompt())), nil)
	}
}

func (a *asker) prompt() string {
	if a.asked.Approval {
		return "Allow it? Type y, or n and any reason."
	}
	return "Type your answer."
}

// reply takes a typed line as the answer. Only y or yes approves.
func (a *asker) reply(ctx context.Context, c *client.Client, line string) error {
	q, answer := a.asked, core.Answer{Text: strings.TrimSpace(line)}
	if q == nil {
		return nil
	}
	word, rest, _ := strings.Cut(answer.Text, " ")
	switch word = strings.ToLower(strings.TrimRight(word, ",.:")); {
	case word == "":
		a.screen.Print(a.screen.Paint(screen.Yellow, a.prompt()))
		return nil
	case q.Approval && rest == "" && (word == "y" || word == "yes"):
		answer = core.Answer{Approve: true}
	case q.Approval && (word == "n" || word == "no"):
		answer.Text = rest
	case !q.Approval && !slices.Contains(q.Choices, answer.Text):
		if n, err := strconv.Atoi(answer.Text); err == nil && n >= 1 && n <= len(q.Choices) {
			answer.Text = q.Choices[n-1]
		}
	}
	err := c.Answer(ctx, q.ID, answer)
	if client.Is(err, "conflict") {
		a.screen.Note("That question has its answer already.")
		return nil
	}
	return err
}

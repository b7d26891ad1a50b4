package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
)

const (
	maxWait = time.Hour
	// sinceHeader is how a host that asks a long poll again says when it was first asked, in Unix milliseconds.
	sinceHeader = "perdure-since"
)

// submission returns the one that the path names, if the caller may reach its conversation.
func (c *call) submission() (*core.Submission, core.SubmissionInfo, error) {
	sub := c.space.Submission(c.params["id"])
	info, err := sub.Info(c.ctx)
	if err == nil {
		err = c.authorizeIn(info.Conversation)
	}
	return sub, info, err
}

func (c *call) awaitSubmission() error {
	var wait time.Duration
	if text := c.query.Get("wait"); text != "" {
		seconds, err := strconv.ParseFloat(text, 64)
		if err != nil || !(seconds >= 0) {
			return invalid("wait must be a number of seconds")
		}
		wait = time.Duration(min(seconds, maxWait.Seconds()) * float64(time.Second))
	}
	sub, info, err := c.submission()
	if err != nil || wait == 0 || info.Status.Ended() {
		return c.reply(info, err)
	}
	seen := c.seenQuestions(info)
	unseen := func(q core.Question) bool { return !slices.Contains(seen, q.ID) }
	ctx, cancel := context.WithTimeout(c.ctx, wait)
	defer cancel()
	for latest, err := range sub.Watch(ctx) {
		if errors.Is(err, context.DeadlineExceeded) && c.ctx.Err() == nil {
			break
		} else if err != nil {
			return err
		}
		if info = latest; info.Status == core.Waiting && slices.ContainsFunc(info.Questions, unseen) {
			break
		}
	}
	return c.reply(info, nil)
}

// seenQuestions are those that do not end a wait: the ones that the caller names or else, so that
// a simple loop does not spin, the ones that the run was waiting on when the request came.
func (c *call) seenQuestions(info core.SubmissionInfo) (ids []string) {
	if c.query.Has("seen") {
		return strings.Split(c.query.Get("seen"), ",")
	}
	since, err := strconv.ParseInt(c.req.Header[sinceHeader], 10, 64)
	for _, q := range info.Questions {
		if info.Status == core.Waiting && (err != nil || q.Created.UnixMilli() <= since) {
			ids = append(ids, q.ID)
		}
	}
	return ids
}

func (c *call) withdraw() error {
	sub, _, err := c.submission()
	if err != nil {
		return err
	}
	return c.reply(nil, sub.Withdraw(c.ctx))
}

type questionList struct {
	Questions []core.Question `json:"questions"`
}

func (c *call) listQuestions() error {
	questions, err := c.space.Questions(c.ctx)
	return c.reply(questionList{orEmpty(questions)}, err)
}

func (c *call) answer() error {
	// The first answer is final, so a body that says nothing is not taken for a denial.
	var in struct {
		Approve *bool  `json:"approve"`
		Text    string `json:"text"`
	}
	if err := c.decode(&in); err != nil {
		return err
	}
	q, err := c.space.Question(c.ctx, c.params["id"])
	if errors.Is(err, core.ErrNotFound) {
		return fmt.Errorf("%w: no question %.80q is waiting; it may have been answered or stopped", core.ErrConflict, c.params["id"])
	} else if err != nil {
		return err
	}
	if err := c.authorizeIn(q.Conversation); err != nil {
		return err
	}
	if q.Approval && in.Approve == nil {
		return invalid(`this is an approval: say "approve": true or false`)
	}
	return c.reply(nil, c.conversation().Answer(c.ctx, q.ID, core.Answer{Approve: in.Approve != nil && *in.Approve, Text: in.Text}))
}

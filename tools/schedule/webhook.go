package schedule

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/tools/internal/plain"
)

const (
	// webhookAttempts is how often a delivery is tried, over about a day.
	webhookAttempts = 16
	// maxDeliveries is how many of a schedule's deliveries may be under way. A further one fails at once.
	maxDeliveries = 100

	webhookTimeout = 30 * time.Second
	maxURL         = 2048
)

// Event is the body of a webhook, which is signed as Standard Webhooks says.
type Event struct {
	// Type is "schedule.done", "schedule.failed" or "schedule.cancelled".
	Type string `json:"type"`
	// Timestamp is when the run ended.
	Timestamp time.Time `json:"timestamp"`
	Data      Outcome   `json:"data"`
}

// Outcome is what came of a firing.
type Outcome struct {
	Schedule     string    `json:"schedule"`
	Due          time.Time `json:"due"`
	Conversation string    `json:"conversation"`
	Submission   string    `json:"submission,omitempty"`
	Answer       string    `json:"answer,omitempty"`
	Reason       string    `json:"reason,omitempty"`
	// Paused says that the schedule will not fire again until it is resumed.
	Paused bool `json:"paused,omitempty"`
}

func signingKey(secret string) ([]byte, error) {
	const shortest = 24
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(secret), "whsec_"))
	if err != nil || len(key) < shortest {
		return nil, invalid("a webhook needs a signing secret of at least %d bytes in base64: "+
			"set PERDURE_WEBHOOK_SECRET to whsec_$(openssl rand -base64 32)", shortest)
	}
	return key, nil
}

func (s *scheduler) checkWebhook(address string) error {
	u, err := url.Parse(address)
	// Only plain ASCII is taken, so that the address that a person approves is the one that is used.
	if err != nil || u.Hostname() == "" || u.User != nil || len(address) > maxURL ||
		strings.ContainsFunc(address, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }) {
		return invalid("a webhook is a URL of up to %d ASCII characters, without a user or password", maxURL)
	}
	host := u.Hostname()
	if local := host == "localhost" || host == "127.0.0.1" || host == "::1"; u.Scheme != "https" && (u.Scheme != "http" || !local) {
		return invalid("a webhook must use https, or http to localhost")
	}
	_, err = signingKey(s.WebhookSecret)
	return err
}

func sign(key []byte, id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// Run tries one delivery, to the address that the schedule has now: correcting it saves what is pending.
func (p deliverPhase) Run(ctx context.Context, r *followRun) durable.Next {
	const gone = 410
	f := r.Input
	var rec record
	var exists bool
	var info core.SubmissionInfo
	if err := r.View(ctx, func(tx *durable.Tx) error {
		rec, exists = f.get(tx)
		info = f.outcome(tx, core.SpaceFrom(ctx))
		return nil
	}); err != nil {
		return r.Fail(err)
	}
	if !exists || rec.Webhook == "" {
		return r.Fail(errors.New("the webhook was removed"))
	}
	outcome := Outcome{f.Name, f.Due, f.Conversation, f.Submission, info.Answer, info.Reason, p.Paused}
	answer, err := post(ctx, rec.Webhook, f.key(), r.Engine().Now(), Event{"schedule." + string(info.Status), p.Ended, outcome})
	switch {
	case err != nil:
		return r.Retry(err)
	case answer.Status == gone:
		return r.Fail(errors.New("the receiver answered 410: it wants no more"))
	case answer.Status/100 != 2:
		seconds, _ := strconv.ParseUint(answer.Header.Get("retry-after"), 10, 16)
		return r.RetryAfter(fmt.Errorf("the receiver answered %d", answer.Status), time.Duration(seconds)*time.Second)
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		f.endDelivery(tx, "delivered")
		return r.Done(struct{}{})
	})
}

// post follows no redirect and reads nothing of the answer's body.
func post(ctx context.Context, address, id string, now time.Time, event Event) (*fetch.Response, error) {
	const errorBytes = 300
	secret, _ := ctx.Value(secretKey{}).(string)
	key, err := signingKey(secret)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	timestamp := strconv.FormatInt(now.Unix(), 10)
	answer, err := fetch.Do(ctx, &fetch.Request{Method: "POST", URL: address, Body: fetch.Bytes(body), Header: fetch.Header{
		"content-type": "application/json", "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": sign(key, id, timestamp, body),
	}})
	if err != nil {
		// The error is stored and may be logged, and an address can hold a token.
		return nil, errors.New(plain.Shorten(strings.ReplaceAll(err.Error(), address, "the webhook"), errorBytes))
	}
	_ = answer.Body.Close()
	return answer, nil
}

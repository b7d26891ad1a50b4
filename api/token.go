package api

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
)

// Grant is what a scoped token allows. The token holds it, signed, so nothing is stored; changing
// the master token revokes them all.
type Grant struct {
	Space string `json:"space"`
	// Conversation, if set, is the only one that the token reaches.
	Conversation string `json:"conversation,omitempty"`
	// Actions are those allowed. [Admin] includes the others.
	Actions []Action  `json:"actions"`
	Expires time.Time `json:"expires"`
}

const tokenPrefix = "pd1."

// Sign returns a token that [Tokens] of the same master token accepts.
func (g Grant) Sign(master string) (string, error) {
	unknown := func(a Action) bool { return a != Read && a != Send && a != Approve && a != Admin }
	switch {
	case master == "":
		return "", invalid("there is no master token to sign with: set PERDURE_TOKEN")
	case len(g.Actions) == 0 || len(g.Actions) > 4 || slices.ContainsFunc(g.Actions, unknown):
		return "", invalid("actions must list one or more of read, send, approve and admin")
	case len(g.Conversation) > core.MaxNameBytes:
		return "", invalid("a conversation's name may have at most %d bytes", core.MaxNameBytes)
	case g.Expires.IsZero():
		return "", invalid("a token needs a time to expire")
	}
	if err := CheckSpaceName(g.Space); err != nil {
		return "", err
	}
	claims, err := json.Marshal(g)
	if err != nil {
		return "", err
	}
	signed := tokenPrefix + base64.RawURLEncoding.EncodeToString(claims)
	return signed + "." + seal(master, signed), nil
}

func seal(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// sameSecret takes the same time wherever the two differ, and whatever their lengths.
func sameSecret(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return hmac.Equal(x[:], y[:])
}

// Tokens is the default authorizer. As a bearer token it accepts the master token, for everything,
// and those from [Grant.Sign], for what they grant. An empty master token accepts nothing.
func Tokens(master string) Authorizer {
	return func(_ context.Context, req *fetch.Request, access Access) error {
		scheme, token, _ := strings.Cut(req.Header["authorization"], " ")
		token = strings.TrimSpace(token)
		if !strings.EqualFold(scheme, "bearer") || token == "" {
			return fmt.Errorf("%w: send the header Authorization: Bearer TOKEN", ErrUnauthenticated)
		}
		if sameSecret(token, master) {
			return nil
		}
		grant, ok := openToken(master, token)
		if !ok {
			return fmt.Errorf("%w: the token is not valid", ErrUnauthenticated)
		}
		return grant.allows(access)
	}
}

func openToken(master, token string) (g Grant, ok bool) {
	rest, scoped := strings.CutPrefix(token, tokenPrefix)
	encoded, signature, _ := strings.Cut(rest, ".")
	if !scoped || master == "" || !sameSecret(signature, seal(master, tokenPrefix+encoded)) {
		return g, false
	}
	claims, err := base64.RawURLEncoding.DecodeString(encoded)
	return g, err == nil && json.Unmarshal(claims, &g) == nil
}

func (g Grant) allows(access Access) error {
	switch {
	case !time.Now().Before(g.Expires):
		return fmt.Errorf("%w: the token has expired", ErrUnauthenticated)
	case access.Space == "":
		return errors.New("this needs the master token")
	case access.Space != g.Space:
		return errors.New("the token is for another space")
	case g.Conversation != "" && g.Conversation != access.Conversation && !access.Lookup:
		return errors.New("the token reaches only its own conversation")
	case !slices.Contains(g.Actions, access.Action) && !slices.Contains(g.Actions, Admin):
		return fmt.Errorf("the token does not allow the action %q", access.Action)
	}
	return nil
}

type tokenRequest struct {
	Conversation string   `json:"conversation,omitempty"`
	Actions      []Action `json:"actions"`
	ExpiresIn    int64    `json:"expires_in,omitempty"`
}

type mintedToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// mayMint asks for the whole host, so that no token can make one that outlives it.
func (c *call) mayMint() error { return c.authorize(Access{Action: Admin}) }

func (c *call) mintToken() error {
	const hour, tenYears = 3600, 10 * 366 * 24 * 3600
	in := tokenRequest{ExpiresIn: hour}
	if err := c.decode(&in); err != nil {
		return err
	}
	if in.ExpiresIn <= 0 || in.ExpiresIn > tenYears {
		return invalid("expires_in is a number of seconds, from 1 to ten years' worth")
	}
	expires := time.Now().Add(time.Duration(in.ExpiresIn) * time.Second).UTC().Truncate(time.Millisecond)
	token, err := Grant{c.access.Space, in.Conversation, in.Actions, expires}.Sign(c.server.cfg.Token)
	return c.reply(mintedToken{token, expires}, err)
}

// CallbackURL is the [core.Config.CallbackURL] of a space whose server is at base. It is sealed
// with the secret, so that a stranger cannot use the route to have spaces opened.
func CallbackURL(base, space, secret string) string {
	return strings.TrimSuffix(base, "/") + "/v1/spaces/" + space + "/callbacks/" + seal(secret, "callback "+space) + "/"
}

func (c *call) checkSeal() error {
	if secret := c.server.cfg.CallbackSecret; secret == "" || !sameSecret(c.params["seal"], seal(secret, "callback "+c.access.Space)) {
		return &failure{401, "unauthenticated", "this server did not give out that address"}
	}
	return nil
}

func (c *call) callback() error { return c.reply(nil, c.space.Callback(c.ctx, c.params["token"])) }

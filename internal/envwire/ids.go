package envwire

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/perdure/perdure/env"
)

// ErrInvalid marks a request that no environment could accept.
var ErrInvalid = errors.New("invalid operation")

// Cancelled is the result of an operation that was cancelled before it started.
var Cancelled = env.Result{Text: "Cancelled before it started.", Failed: true}

// ErrReleased answers an operation whose result was stored by its harness and then forgotten.
var ErrReleased error = &codedError{env.ErrUnknown, "outcome unknown: the operation was released"}

// CheckName refuses a workspace id or nonce that would not be safe as a file name or key.
func CheckName(what, name string) error {
	valid := name != "" && len(name) <= 64
	for _, c := range name {
		valid = valid && (c >= 'a' && c <= 'z' || c >= '0' && c <= '9')
	}
	if !valid {
		return fmt.Errorf("%w: the %s must be 1 to 64 lower-case letters and digits", ErrInvalid, what)
	}
	return nil
}

// CheckID refuses an operation that could not be journalled.
func CheckID(op env.Op) error {
	if op.ID.Seq < 1 || op.ID.Sub < 0 {
		return fmt.Errorf("%w: the id needs a seq from 1 and a sub from 0", ErrInvalid)
	}
	if err := CheckName("nonce", op.ID.Nonce); err != nil {
		return err
	}
	return CheckName("workspace id", op.Workspace)
}

// Digest identifies arguments, however their JSON was spelled on the way. Journals store it, so a
// field added to an argument type must be omitted when empty.
func Digest(args env.Args) string {
	hash := sha256.New()
	hash.Write([]byte(args.Kind()))
	_ = json.NewEncoder(hash).Encode(args) // plain structs that were decoded from JSON
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

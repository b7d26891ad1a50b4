//go:build !wasip1

package exttest

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/stretchr/testify/require"
)

// Try calls the endpoint "EXTENSION/NAME" through JSON, as the API does. A string is sent as it is.
func Try[Out any](ctx context.Context, r *Rig, endpoint string, in any) (out Out, err error) {
	raw, err := json.Marshal(in)
	require.NoError(r.T, err)
	if text, ok := in.(string); ok {
		raw = []byte(text)
	}
	extension, name, _ := strings.Cut(endpoint, "/")
	result, err := r.Request(ctx, extension, name, raw)
	if err != nil {
		return out, err
	}
	raw, err = json.Marshal(result)
	require.NoError(r.T, err)
	return out, json.Unmarshal(raw, &out)
}

// Call is [Try] for a call that must succeed.
func Call[Out any](r *Rig, endpoint string, in any) Out {
	r.T.Helper()
	out, err := Try[Out](r.T.Context(), r, endpoint, in)
	require.NoError(r.T, err)
	return out
}

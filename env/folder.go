package env

import "context"

type folderKey struct{}

// WithFolder returns a context whose operations act in the named folder. The name is the host's
// own and never a path. An environment with one workspace for each space ignores it.
func WithFolder(ctx context.Context, name string) context.Context {
	if name == "" {
		return ctx
	}
	return context.WithValue(ctx, folderKey{}, name)
}

// Folder returns the name that was given to [WithFolder], or "".
func Folder(ctx context.Context) string {
	name, _ := ctx.Value(folderKey{}).(string)
	return name
}

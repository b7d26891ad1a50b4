package durable

import "context"

// WithValue returns the same kind of task, to be registered in its place, whose phases find a value
// in their context. It is for what they need and must not store, such as a secret.
func (t *Task[In, Out]) WithValue(key, value any) *Task[In, Out] {
	return &Task[In, Out]{t.kind.withValue(key, value)}
}

func (k *kind) withValue(key, value any) *kind {
	with := *k
	with.newRun = func(w *worker) (any, func(context.Context) Next) {
		input, run := k.newRun(w)
		return input, func(ctx context.Context) Next { return run(context.WithValue(ctx, key, value)) }
	}
	return &with
}

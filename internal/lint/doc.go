// Package lint holds the house rules that no linter knows, as tests.
package lint

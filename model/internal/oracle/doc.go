// Package oracle holds tests that compare Perdure's OpenAI formats with the official client's, on
// the same bytes. They have a package of their own because that client is slow to compile.
package oracle

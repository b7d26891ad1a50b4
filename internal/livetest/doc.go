// Package livetest holds the tests that need a real inference server. They are built with the tag
// live, and take the server from PERDURE_MODEL, OPENAI_BASE_URL and the other usual settings.
package livetest

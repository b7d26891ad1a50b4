package skills

const (
	DefaultStaleAfter = defaultStaleAfter
	MaxBodyBytes      = maxBodyBytes
	MaxPerFolder      = maxPerFolder
	MaxPromptBytes    = maxPromptBytes
)

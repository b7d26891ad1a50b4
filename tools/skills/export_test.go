package skills

const (
	DefaultStaleAfter = defaultStaleAfter
	MaxBodyBytes      = maxBodyBytes
	MaxInSpace        = maxInSpace
	MaxPerFolder      = maxPerFolder
	MaxPromptBytes    = maxPromptBytes
)

package codemode

const (
	MaxCalls = maxCalls
	ToolName = toolName
)

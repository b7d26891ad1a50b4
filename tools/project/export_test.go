package project

const (
	MaxBytes = maxBytes
)

package durable

import (
	"strconv"
	"strings"
)

// ID names a task. A child's id is its parent's, a dot and a number.
type ID string

const maxID = 512

func (id ID) valid() bool { return id != "" && len(id) <= maxID && plain(string(id), ".:") }

func (id ID) parent() ID { return id[:max(strings.LastIndexByte(string(id), '.'), 0)] }

func (id ID) child(n int) ID { return id + "." + ID(strconv.Itoa(n)) }

func (id ID) scope() string { return string(id[:max(strings.IndexByte(string(id), ':'), 0)]) }

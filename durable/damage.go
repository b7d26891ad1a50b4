package durable

import (
	"fmt"
	"strings"

	"github.com/perdure/perdure/storage"
)

// maxProblems is how many problems a check names before it only counts.
const maxProblems = 100

// Damage is what a check has found. It matches [storage.ErrDamaged].
type Damage struct {
	// Problems name rows and ids, never stored text.
	Problems []string `json:"problems"`
	// More counts those past the first 100.
	More int `json:"more,omitempty"`
}

func (d *Damage) add(format string, args ...any) {
	if len(d.Problems) == maxProblems {
		d.More++
		return
	}
	d.Problems = append(d.Problems, fmt.Sprintf(format, args...))
}

// orNil returns d, or nil if it holds no problem.
func (d *Damage) orNil() error {
	if len(d.Problems) == 0 {
		return nil
	}
	return d
}

// Error lists the problems, one a line.
func (d *Damage) Error() string {
	text := storage.ErrDamaged.Error() + ":\n  " + strings.Join(d.Problems, "\n  ")
	if d.More > 0 {
		text += fmt.Sprintf("\n  and %d more", d.More)
	}
	return text
}

// Is makes the damage match [storage.ErrDamaged].
func (d *Damage) Is(target error) bool { return target == storage.ErrDamaged }

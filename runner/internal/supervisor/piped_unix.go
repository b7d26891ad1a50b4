//go:build unix

package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/runner/internal/sandbox"
)

// leaveTime is how long a program has to end by itself once its input is closed.
const leaveTime = 500 * time.Millisecond

// supervisePiped always returns an error, which is the report of how the program ended.
func supervisePiped(spec Spec) error {
	var dismissed atomic.Bool
	go func() {
		_, _ = os.NewFile(fdOutput, "lifeline").Read(make([]byte, 1)) // nothing is ever written
		time.Sleep(leaveTime)
		dismissed.Store(true)
	}()
	c := newCommand(spec, nil, dismissed.Load)
	c.in, c.out = os.NewFile(fdRecord, "input"), os.NewFile(fdSlot, "output")
	if err := sandbox.Prepare(spec.Policy); err != nil {
		return fmt.Errorf("the sandbox could not be set up: %w", err)
	}
	end := c.run()
	report := "it ended (" + end.Reason + ")"
	if end.ExitCode != nil {
		report = fmt.Sprintf("it exited with code %d", *end.ExitCode)
	}
	if said := strings.TrimSpace(c.output.String()); said != "" {
		const each = 700 // the cause is at the start of some crash reports, and at the end of others
		if len(said) > 2*each {
			said = strings.ToValidUTF8(said[:each]+"\n...\n"+said[len(said)-each:], "")
		}
		report += ", saying: " + said
	}
	return errors.New(report)
}

package screen

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Editor keeps a line of input under a screen's output, with editing keys and a history.
type Editor struct {
	screen   *Screen
	terminal *term.Terminal
	restore  func()
}

// keys turns Ctrl-C, which a raw terminal delivers as a byte, into a call that also clears the line.
type keys struct {
	in        io.Reader
	interrupt func()
}

func (k keys) Read(b []byte) (int, error) {
	const ctrlC, ctrlU = 3, 21
	n, err := k.in.Read(b)
	if i := bytes.IndexByte(b[:n], ctrlC); i >= 0 {
		copy(b, bytes.ReplaceAll(b[:n], []byte{ctrlC}, []byte{ctrlU}))
		k.interrupt()
	}
	return n, err
}

// Edit takes the terminal over until [Editor.Close]. Ctrl-C calls interrupt.
func (s *Screen) Edit(in *os.File, prompt string, interrupt func()) (*Editor, error) {
	state, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return nil, err
	}
	e := &Editor{screen: s, restore: func() { _ = term.Restore(int(in.Fd()), state) }}
	e.terminal = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{keys{in, interrupt}, s.file}, prompt)
	e.terminal.SetBracketedPasteMode(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out = e.terminal
	return e, nil
}

// Read returns the next message, or io.EOF for Ctrl-D. Pasted lines, and those that end in a
// backslash, join the line that follows.
func (e *Editor) Read() (string, error) {
	for message := ""; ; {
		if err := e.terminal.SetSize(e.screen.Size()); err != nil {
			return "", err
		}
		line, err := e.terminal.ReadLine()
		pasted := errors.Is(err, term.ErrPasteIndicator)
		if err != nil && !pasted {
			return "", err
		}
		e.screen.overwrite(line)
		if !pasted {
			var continued bool
			if line, continued = strings.CutSuffix(line, `\`); !continued {
				return strings.TrimSpace(message + line), nil
			}
		}
		e.screen.Note("  %s", line)
		message += line + "\n"
	}
}

// Close gives the terminal back as it was.
func (e *Editor) Close() {
	s := e.screen
	s.Update(nil, nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out = s.file
	e.terminal.SetBracketedPasteMode(false)
	_, _ = io.WriteString(s.file, "\r\x1b[J")
	e.restore()
}

// overwrite takes back the rows of a line that was entered. Its message is drawn when it is stored.
func (s *Screen) overwrite(line string) {
	const prompt = 2
	width, _ := s.Size()
	s.mu.Lock()
	defer s.mu.Unlock()
	live := s.live
	s.live = make([]string, len(live)+(prompt+len([]rune(line)))/width+1)
	s.draw(nil, live)
}

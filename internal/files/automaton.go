package files

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// automatonBudget bounds the memory of one automaton, in bytes.
const automatonBudget = 2 << 20

// automaton tells whether a line matches with one table look-up for each character, where package
// regexp would follow every thread of the expression. It builds its states as the text needs them.
type automaton struct {
	program *syntax.Prog
	states  map[string]*state
	start   *state
	size    int
}

// state is the set of places in the program that the characters so far lead to.
type state struct {
	threads []uint32
	// previous stands for the character before, which decides ^ and \b.
	previous rune
	matched  bool
	ascii    [utf8.RuneSelf]*state
	other    map[rune]*state
	end      *state
}

// endOfLine is what package syntax takes for no character.
const endOfLine = -1

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, states: map[string]*state{}}
	a.start = a.intern(nil, endOfLine, false)
	return a
}

// match reports whether the line matches, unless the automaton has outgrown its budget.
func (a *automaton) match(line []byte) (matched, known bool) {
	s := a.start
	for i := 0; i < len(line); {
		if c := line[i]; c < utf8.RuneSelf && s.ascii[c] != nil {
			s = s.ascii[c]
			i++
			continue
		}
		if s.matched || a.size > automatonBudget { // a matched state has no way on
			return s.matched, s.matched
		}
		r, width := utf8.DecodeRune(line[i:])
		s, i = a.after(s, r), i+width
	}
	if s.end == nil {
		s.end = a.step(s, endOfLine)
	}
	return s.matched || s.end.matched, true
}

func (a *automaton) after(s *state, r rune) *state {
	if r < utf8.RuneSelf {
		s.ascii[r] = a.step(s, r)
		return s.ascii[r]
	}
	if s.other == nil {
		s.other = map[rune]*state{}
	}
	if s.other[r] == nil {
		s.other[r] = a.step(s, r)
		a.size += 32
	}
	return s.other[r]
}

// step works out the state that follows s on a character.
func (a *automaton) step(s *state, r rune) *state {
	here := syntax.EmptyOpContext(s.previous, r)
	seen := make([]bool, len(a.program.Inst))
	var threads []uint32
	// A match may start anywhere, so the program's start is always among the threads.
	for pending := append([]uint32{uint32(a.program.Start)}, s.threads...); len(pending) > 0; {
		at := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &a.program.Inst[at]; inst.Op {
		case syntax.InstMatch:
			return a.intern(nil, endOfLine, true)
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^here == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if r != endOfLine && inst.MatchRune(r) {
				threads = append(threads, inst.Out)
			}
		}
	}
	slices.Sort(threads)
	previous := ' '
	if syntax.IsWordChar(r) {
		previous = 'a'
	}
	return a.intern(slices.Compact(threads), previous, false)
}

func (a *automaton) intern(threads []uint32, previous rune, matched bool) *state {
	key := fmt.Sprint(threads, previous, matched)
	if a.states[key] == nil {
		a.states[key] = &state{threads: threads, previous: previous, matched: matched}
		a.size += 8*utf8.RuneSelf + 2*len(key)
	}
	return a.states[key]
}

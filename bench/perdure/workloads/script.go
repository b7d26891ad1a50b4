package workloads

import (
	"fmt"
	"strings"
)

// echoText is the result that the model server expects of echo(n, size). The kit's README defines it.
func echoText(n, size int) string {
	const digits = "0123456789abcdef"
	var text strings.Builder
	text.Grow(size)
	x := uint32(n)
	for range size / 64 {
		for _, after := range [...]string{` "`, `" café `, `\`, ` 日本 `, "🙂\n"} {
			x = x*1664525 + 1013904223
			for shift := 28; shift >= 0; shift -= 4 {
				text.WriteByte(digits[x>>shift&15])
			}
			text.WriteString(after)
		}
	}
	text.WriteString(strings.Repeat(".", size%64))
	return text.String()
}

func finalText(deltas int) string {
	text := make([]byte, 0, 4*deltas+4)
	for j := range deltas {
		text = append(text, byte('0'+j/100%10), byte('0'+j/10%10), byte('0'+j%10), ';')
	}
	return string(append(text, "done"...))
}

func (p Params) prompt(id string) string {
	return fmt.Sprintf("bench turns=%d result=%d deltas=%d flush=%d delay_ms=%d history=%d tool=echo id=%s",
		p.Turns, p.Result, p.Deltas, p.Flush, p.DelayMS, p.history, id)
}

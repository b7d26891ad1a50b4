package recall

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// maxWord is how many bytes of a word count.
const maxWord = 64

// latin gives U+00E0 to U+017F without their accents; '.' keeps a letter as it is.
const latin = "aaaaaa.ceeeeiiii.nooooo.ouuuuy.y" +
	"aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiii..jjkk.llllllllllnnnnnnn..oooooo..rrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs"

// unspaced reports whether r is of a script whose words are not set apart, or run on into particles.
func unspaced(r rune) bool {
	return r >= 0x0E00 && (r == 'ー' || r == 'ｰ' || r == 'ﾞ' || r == 'ﾟ' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func inWord(r rune) bool {
	if r < utf8.RuneSelf {
		return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9'
	}
	return (unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r)) && !unspaced(r)
}

// eachTerm calls fn with the hash and offset of each term of a text: its words, the parts of
// camelCase words, and pairs of neighbours in the scripts that have no spaces.
func eachTerm(text string, query bool, fn func(term uint32, at int)) {
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		switch {
		case inWord(r):
			at = word(text, at, fn)
		case unspaced(r):
			at = pairs(text, at, query, fn)
		default:
			at += size
		}
	}
}

// word reports the word that starts at start, and returns its end.
func word(text string, start int, fn func(uint32, int)) (end int) {
	var buffer [maxWord + utf8.UTFMax]byte
	folded, part, wasLower := buffer[:0], 0, false
	for end = start; end < len(text); {
		r, size := utf8.DecodeRuneInString(text[end:])
		if !inWord(r) {
			break
		}
		if end += size; len(folded) >= maxWord || 0x300 <= r && r <= 0x36F { // accents that are typed apart
			continue
		}
		if '！' <= r && r <= '～' {
			r -= '！' - '!'
		}
		lower := unicode.ToLower(r)
		if wasLower && lower != r {
			fn(hash(stem(folded[part:])), start)
			part = len(folded)
		}
		wasLower = lower == r
		if i := int(lower - 0xE0); i >= 0 && i < len(latin) && latin[i] != '.' {
			lower = rune(latin[i])
		}
		folded = utf8.AppendRune(folded, lower)
	}
	if part > 0 {
		fn(hash(stem(folded[part:])), start)
	}
	fn(hash(stem(folded)), start)
	return end
}

// stem drops the commonest English endings, so that "refactoring" finds "refactored".
func stem(word []byte) []byte {
	const shortest = 3
	cut := func(suffix string) bool {
		ok := len(word) >= shortest+len(suffix) && bytes.HasSuffix(word, []byte(suffix))
		if ok {
			word = word[:len(word)-len(suffix)]
		}
		return ok
	}
	if cut("ies") || cut("ied") || cut("y") {
		return word
	}
	if !bytes.HasSuffix(word, []byte("ss")) {
		cut("s")
	}
	_ = cut("ing") || cut("ed") || cut("e")
	if n := len(word); n > shortest && word[n-1] == word[n-2] && 'a' <= word[n-1] && word[n-1] <= 'z' {
		word = word[:n-1]
	}
	return word
}

// pairs reports the run of unspaced text that starts at start, and returns its end. One Han
// character can be a word, so each is indexed; a query looks for those that stand alone.
func pairs(text string, start int, query bool, fn func(uint32, int)) (end int) {
	previous, afterHan := -1, false
	for end = start; end < len(text); {
		r, size := utf8.DecodeRuneInString(text[end:])
		if !unspaced(r) {
			break
		}
		next, _ := utf8.DecodeRuneInString(text[end+size:])
		han, alone := unicode.Is(unicode.Han, r), previous < 0 && !unspaced(next)
		if previous >= 0 {
			fn(hash(text[previous:end+size]), previous)
		}
		if alone || han && (!query || !afterHan && !unicode.Is(unicode.Han, next)) {
			fn(hash(text[end:end+size]), end)
		}
		previous, afterHan, end = end, han, end+size
	}
	return end
}

// hash is FNV-1a, mixed so that its top bits can choose a shard. It is stored, so it must not change.
func hash[T string | []byte](text T) uint32 {
	h := uint32(2166136261)
	for i := range len(text) {
		h = (h ^ uint32(text[i])) * 16777619
	}
	return (h ^ h>>15) * 2654435761
}

package fetch

import "io"

// Parts is a body held in memory as pieces. Hosts recognise it and send the pieces with a known
// length and without joining them. The pieces must not change afterwards.
type Parts [][]byte

// Bytes returns a body made of the pieces, in order.
func Bytes(pieces ...[]byte) *Parts {
	p := Parts(pieces)
	return &p
}

// Len is the number of bytes not yet read.
func (p *Parts) Len() int {
	n := 0
	for _, piece := range *p {
		n += len(piece)
	}
	return n
}

// Read consumes the body.
func (p *Parts) Read(b []byte) (int, error) {
	for len(*p) > 0 && len((*p)[0]) == 0 {
		*p = (*p)[1:]
	}
	if len(*p) == 0 {
		return 0, io.EOF
	}
	n := copy(b, (*p)[0])
	(*p)[0] = (*p)[0][n:]
	return n, nil
}

// WriteTo consumes the body without copying it.
func (p *Parts) WriteTo(w io.Writer) (int64, error) {
	var total int64
	for ; len(*p) > 0; *p = (*p)[1:] {
		n, err := w.Write((*p)[0])
		total += int64(n)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

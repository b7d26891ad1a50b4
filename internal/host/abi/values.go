package abi

import "encoding/binary"

// AppendU32 adds four bytes, the least significant first.
func AppendU32(b []byte, n uint32) []byte { return binary.LittleEndian.AppendUint32(b, n) }

// AppendI64 adds eight bytes, the least significant first. Hosts keep integers exact up to 2^53.
func AppendI64(b []byte, n int64) []byte { return binary.LittleEndian.AppendUint64(b, uint64(n)) }

// AppendText adds a length and then the bytes.
func AppendText[T string | []byte](b []byte, text T) []byte {
	return append(AppendU32(b, uint32(len(text))), text...)
}

// Reader takes values from the front of a payload. Past the end it gives zeros and sets Failed, so
// that one check at the end is enough.
type Reader struct {
	Rest   []byte
	Failed bool
}

func (r *Reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.Rest)) {
		r.Rest, r.Failed = nil, true
		return nil
	}
	taken := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return taken
}

// U8 reads one byte.
func (r *Reader) U8() uint8 {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

// U32 reads what [AppendU32] wrote.
func (r *Reader) U32() uint32 {
	if b := r.take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

// I64 reads what [AppendI64] wrote.
func (r *Reader) I64() int64 {
	if b := r.take(8); b != nil {
		return int64(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Bytes reads what [AppendText] wrote, without copying it.
func (r *Reader) Bytes() []byte { return r.take(r.U32()) }

// Text reads what [AppendText] wrote.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Count reads the length of a list whose items take at least size bytes each. A length that the
// payload cannot hold fails, so it is safe to allocate by the result.
func (r *Reader) Count(size int) int {
	n := uint64(r.U32())
	if n*uint64(size) > uint64(len(r.Rest)) {
		r.Rest, r.Failed = nil, true
		return 0
	}
	return int(n)
}

// Err is [ErrMalformed] unless the payload was read exactly to its end.
func (r *Reader) Err() error {
	if r.Failed || len(r.Rest) > 0 {
		return ErrMalformed
	}
	return nil
}

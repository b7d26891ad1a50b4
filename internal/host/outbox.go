package host

import "github.com/perdure/perdure/internal/host/abi"

const (
	// lendFrom is the length from which a piece is worth sending from where it lies.
	lendFrom = 128
	// keepBuffer is the largest buffer kept between steps.
	keepBuffer = 64 << 10
)

// outbox gathers the frames of one step. Heads and small payloads are copied into one buffer; large
// payloads that will not change are only pointed to.
type outbox struct {
	buffer []byte
	cut    int // how much of buffer is in pieces already
	pieces [][]byte
}

// add queues a frame whose Bytes go on with the lent pieces.
func (o *outbox) add(f abi.Frame, lent ...[]byte) {
	more := 0
	for _, piece := range lent {
		more += len(piece)
	}
	o.buffer = f.AppendOpen(o.buffer, more)
	for _, piece := range lent {
		if len(piece) < lendFrom {
			o.buffer = append(o.buffer, piece...)
			continue
		}
		o.seal()
		o.pieces = append(o.pieces, piece)
	}
}

func (o *outbox) seal() {
	if o.cut < len(o.buffer) {
		o.pieces = append(o.pieces, o.buffer[o.cut:])
		o.cut = len(o.buffer)
	}
}

func (o *outbox) flush(send func([][]byte)) (sent bool) {
	if o.seal(); len(o.pieces) == 0 {
		return false
	}
	send(o.pieces)
	clear(o.pieces)
	o.buffer, o.cut, o.pieces = o.buffer[:0], 0, o.pieces[:0]
	if cap(o.buffer) > keepBuffer {
		o.buffer = nil
	}
	return true
}

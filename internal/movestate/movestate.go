// Package movestate says where a space stands in a move, as the engine stores it and the HTTP API
// shows it.
package movestate

// State is how far a move has come in one of its two spaces.
type State string

// The states of a move. A space works as usual only in the last two, or with no state at all.
const (
	Frozen    State = "frozen"    // the source can be read, and nothing in it changes
	Loading   State = "loading"   // an archive is coming in, for a move or a copy
	Staged    State = "staged"    // the target holds the whole archive, and runs none of it
	Retired   State = "retired"   // the source has given the space up for good
	Active    State = "active"    // the target has taken over
	Cancelled State = "cancelled" // the source has gone back to work
)

// Move is the latest move that a space took part in. Each of its steps can be repeated.
type Move struct {
	ID    string `json:"id,omitempty"`
	State State  `json:"state,omitempty"`
	// To says, for people, where the source is going.
	To string `json:"to,omitempty"`
	// Receipt is drawn by the target that was staged. The source retires for one receipt, so only
	// one target can ever take over.
	Receipt string `json:"receipt,omitempty"`
}

// Holds reports whether the move keeps the space from changing.
func (m Move) Holds() bool { return m.State != "" && m.State != Active && m.State != Cancelled }

// Readable reports whether the space can be read meanwhile.
func (m Move) Readable() bool { return !m.Holds() || m.State == Frozen }

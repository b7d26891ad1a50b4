//go:build !wasip1

package main

import (
	"errors"
	"sync"
)

var ErrDeclined = errors.New("card declined")

// Bank stands in for a payment service that takes idempotency keys.
type Bank struct {
	mu       sync.Mutex
	payments map[string]int
}

var bank = &Bank{payments: map[string]int{}}

func (b *Bank) Charge(key string, card Card) error {
	if card.Number == "0000" {
		return ErrDeclined
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, seen := b.payments[key]; !seen {
		b.payments[key] = card.Cents
	}
	return nil
}

// Void undoes a payment, or keeps it from being made.
func (b *Bank) Void(key string) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.payments[key] = 0
	return nil
}

func (b *Bank) Balance() (cents int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, payment := range b.payments {
		cents += payment
	}
	return cents
}

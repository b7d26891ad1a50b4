//go:build !wasip1

package main

import (
	"context"
	"errors"
	"time"

	"github.com/perdure/perdure/durable"
)

type Order struct{ Cards []Card }

type Card struct {
	Number string
	Cents  int
}

type Receipt struct{ Payments []string }

// Approval is the decision of a person.
var Approval = durable.NewSignal[bool]("shop.approval")

var Checkout = durable.NewTask(durable.Def[Order, Receipt]{
	Name: "shop.checkout", Start: ask{}, Cleanup: refund,
	Phases: durable.Phases[Order, Receipt]{"ask": ask{}, "pay": pay{}, "settle": settle{}},
})

type (
	run    = durable.Run[Order, Receipt]
	ask    struct{}
	pay    struct{}
	settle struct{ Charges []durable.Ref[string] }
)

func (ask) Run(_ context.Context, r *run) durable.Next {
	return r.Await(Approval, 48*time.Hour, pay{}) // a signal that came early is kept
}

func (pay) Run(_ context.Context, r *run) durable.Next {
	if approved, _ := Approval.Received(r); !approved {
		return r.Fail(errors.New("not approved"))
	}
	return r.Commit(func(tx *durable.Tx) durable.Next { // the children and the checkpoint land together
		var next settle
		for _, card := range r.Input.Cards {
			next.Charges = append(next.Charges, Charge.Create(tx, card))
		}
		return r.Join(durable.FailFast, next) // a failed child aborts its siblings and fails this task
	})
}

func (s settle) Run(_ context.Context, r *run) durable.Next {
	return r.Done(Receipt{durable.Results(r, s.Charges)})
}

// refund gives back the charges that were done. One that was cut short undoes itself.
func refund(_ context.Context, r *run) durable.Next {
	s, _ := r.Phase().(settle)
	for _, payment := range durable.Results(r, s.Charges) {
		if err := bank.Void(payment); err != nil {
			return r.Retry(err)
		}
	}
	return r.End()
}

var Charge = durable.NewTask(durable.Def[Card, string]{
	Name: "shop.charge", Start: charge{}, Phases: durable.Phases[Card, string]{"charge": charge{}},
	Cleanup: func(_ context.Context, r *durable.Run[Card, string]) durable.Next {
		if err := bank.Void(r.IdempotencyKey()); err != nil {
			return r.Retry(err)
		}
		return r.End()
	},
})

type charge struct{}

func (charge) Run(_ context.Context, r *durable.Run[Card, string]) durable.Next {
	payment := r.IdempotencyKey() // the same after a crash, so the card is charged once
	if err := bank.Charge(payment, r.Input); errors.Is(err, ErrDeclined) {
		return r.Fail(err)
	} else if err != nil {
		return r.Retry(err) // this phase again, after a stored pause
	}
	return r.Done(payment)
}

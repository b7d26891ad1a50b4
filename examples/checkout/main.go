//go:build !wasip1

// Command checkout uses the durable engine with no agent: an order waits for approval, is paid by
// child tasks, and is refunded if one of them fails.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage/sqlite"
)

func main() {
	if err := shop(context.Background(), "shop.db"); err != nil {
		log.Fatal(err)
	}
}

func shop(ctx context.Context, path string) error {
	store, err := sqlite.Open(path, sqlite.Options{})
	if err != nil {
		return err
	}
	engine, err := durable.Open(ctx, store, durable.Options{Tasks: []durable.Definition{Checkout, Charge}})
	if err != nil {
		return err
	}
	for _, second := range []string{"2222", "0000"} {
		order, err := Checkout.Start(ctx, engine, Order{[]Card{{"1111", 700}, {second, 300}}})
		if err == nil {
			err = Approval.Send(ctx, engine, order.ID, true)
		}
		if err != nil {
			return err
		}
		receipt, err := order.Wait(ctx, engine)
		fmt.Printf("payments: %d, failed: %t, balance: %d\n", len(receipt.Payments), err != nil, bank.Balance())
	}
	return engine.Close()
}

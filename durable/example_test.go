package durable_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage/memory"
)

var reviewed = durable.NewSignal[bool]("example.reviewed")

// Each phase is a struct, whose fields are stored as the task's checkpoint.
type (
	awaitReview struct{}
	publish     struct{ Slug string }
)

func (awaitReview) Run(_ context.Context, r *durable.Run[string, string]) durable.Next {
	return r.Await(reviewed, 48*time.Hour, publish{Slug: "/posts/" + r.Input})
}

func (p publish) Run(_ context.Context, r *durable.Run[string, string]) durable.Next {
	if approved, _ := reviewed.Received(r); !approved {
		return r.Fail(errors.New("not approved"))
	}
	return r.Done(p.Slug)
}

func ExampleNewTask() {
	post := durable.NewTask(durable.Def[string, string]{
		Name: "example.post", Start: awaitReview{},
		Phases: durable.Phases[string, string]{"review": awaitReview{}, "publish": publish{}},
	})
	ctx, store, options := context.Background(), memory.New(), durable.Options{Tasks: []durable.Definition{post}}
	engine, err := durable.Open(ctx, store, options)
	if err != nil {
		log.Fatal(err)
	}
	task, err := post.Start(ctx, engine, "hello")
	if err := errors.Join(err, engine.Close()); err != nil {
		log.Fatal(err)
	}

	// Another process opens the store later, and the task goes on.
	if engine, err = durable.Open(ctx, store.Reopen(), options); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = engine.Close() }()
	if err := reviewed.Send(ctx, engine, task.ID, true); err != nil {
		log.Fatal(err)
	}
	fmt.Println(task.Wait(ctx, engine))
	// Output: /posts/hello <nil>
}

func ExampleEngine_Update() {
	balance := durable.NewDocument[int]("example.balance", 1).Shared()
	ctx := context.Background()
	engine, err := durable.Open(ctx, memory.New(), durable.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = engine.Close() }()

	lend := func(tx *durable.Tx) error {
		*balance.At("ada").Edit(tx) += 60
		bank := balance.At("bank").Edit(tx)
		if *bank -= 60; *bank < -100 {
			return errors.New("over the limit") // neither change is stored
		}
		return nil
	}
	fmt.Println(engine.Update(ctx, lend))
	fmt.Println(engine.Update(ctx, lend))
	fmt.Println(balance.At("ada").Read(ctx, engine))
	// Output:
	// <nil>
	// over the limit
	// 60 <nil>
}

func ExampleNewDocument() {
	type Cart struct{ Items []string }
	cart := durable.NewDocument[Cart]("example.cart", 1).Shared()
	ctx := context.Background()
	engine, err := durable.Open(ctx, memory.New(), durable.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = engine.Close() }()

	err = engine.Update(ctx, func(tx *durable.Tx) error {
		cart.Set(tx, Cart{Items: []string{"tea"}})
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cart.Read(ctx, engine))
	// Output: {[tea]} <nil>
}

package perdure_test

import (
	"context"
	"errors"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
)

// In a program, app is a package variable and main only calls app.Main.
func ExampleApp() {
	type Place struct {
		City string `json:"city"`
	}
	weather := core.NewTool("weather", "Get today's forecast.", func(_ context.Context, _ *core.Call, p Place) (string, error) {
		return "sunny in " + p.City, nil
	})
	app := perdure.App(core.Agent{Instructions: "Be brief.", Tools: []core.Tool{weather}})
	app.Main()
}

func ExampleAppFrom() {
	app := perdure.AppFrom(func(getenv func(string) string) (core.Agent, error) {
		if getenv("SHOP_NAME") == "" {
			return core.Agent{}, errors.New("set SHOP_NAME")
		}
		return core.Agent{Instructions: "You help the customers of " + getenv("SHOP_NAME") + "."}, nil
	})
	app.Main()
}

func ExampleApplication_Authorize() {
	app := perdure.App(core.Agent{}).Authorize(func(ctx context.Context, req *fetch.Request, access api.Access) error {
		if access.Space == "archive" && access.Action != api.Read {
			return errors.New("the archive is read-only")
		}
		return api.Tokens(perdure.Getenv(ctx, "PERDURE_TOKEN"))(ctx, req, access)
	})
	app.Main()
}

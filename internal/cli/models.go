//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
)

type listedModel struct {
	ID     string `json:"id"`
	Chosen bool   `json:"chosen,omitempty"`
}

// catalogue is where a provider lists its models.
type catalogue struct {
	provider, url string
	header        fetch.Header
}

func modelsCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "models", Short: "List the models of each provider that has a key or a server", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (failures error) {
			if err := inv.load(); err != nil {
				return err
			}
			catalogues := inv.catalogues()
			if len(catalogues) == 0 {
				return errors.New("no provider is set up: set OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL")
			}
			var models []listedModel
			for _, c := range catalogues {
				ids, err := c.read(cmd.Context())
				if err != nil {
					failures = errors.Join(failures, fmt.Errorf("%s: %w", c.provider, err))
				}
				for _, id := range ids {
					models = append(models, listedModel{id, id == inv.setting("PERDURE_MODEL")})
				}
			}
			return errors.Join(list(inv, models, "No model is listed.", "MODEL ", func(m listedModel) []string {
				return []string{m.ID, map[bool]string{true: "(chosen)"}[m.Chosen]}
			}), failures)
		},
	}
}

func (inv *Invocation) catalogues() (all []catalogue) {
	if key, base := inv.setting("OPENAI_API_KEY"), strings.TrimRight(inv.setting("OPENAI_BASE_URL"), "/"); key+base != "" {
		c := catalogue{"openai", cmp.Or(base, "https://api.openai.com/v1") + "/models", fetch.Header{}}
		if base != "" && !strings.HasPrefix(inv.setting("PERDURE_MODEL"), "openai/") {
			c.provider = "openai-compatible"
		}
		if key != "" {
			c.header["authorization"] = "Bearer " + key
		}
		all = append(all, c)
	}
	if key, base := inv.setting("ANTHROPIC_API_KEY"), strings.TrimRight(inv.setting("ANTHROPIC_BASE_URL"), "/"); key+base != "" {
		url := strings.TrimSuffix(cmp.Or(base, "https://api.anthropic.com"), "/v1") + "/v1/models?limit=1000"
		all = append(all, catalogue{"anthropic", url, fetch.Header{"x-api-key": key, "anthropic-version": "2023-06-01"}})
	}
	return all
}

// read does not quote a refusal, since some providers repeat the key in it.
func (c catalogue) read(ctx context.Context) (ids []string, err error) {
	const maxList = 32 << 20
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	res, err := nethttp.NewClient(nethttp.Options{}).Do(ctx, &fetch.Request{URL: c.url, Header: c.header})
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(res.Body, maxList))
	if err = errors.Join(err, res.Body.Close()); err != nil {
		return nil, err
	}
	if res.Status != 200 || !gjson.GetBytes(body, "data").IsArray() {
		return nil, fmt.Errorf("the server gave no list of models (status %d): check the key and the base URL", res.Status)
	}
	for _, id := range gjson.GetBytes(body, "data.#.id").Array() {
		ids = append(ids, c.provider+"/"+id.Str)
	}
	slices.Sort(ids)
	return ids, nil
}

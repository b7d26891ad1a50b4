//go:build !wasip1

package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/model"
)

// tailoring is the flags that add to a message, or change its conversation from now on.
type tailoring struct {
	images                         []string
	schema, thinking, instructions string
	tools                          []string
}

func (t *tailoring) flags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&t.images, "image", nil, "send the PNG, JPEG, GIF or WebP in `FILE` with the message")
	flags.StringVar(&t.schema, "answer-schema", "", "the answer must be JSON that follows the JSON Schema in `FILE`")
	flags.StringVar(&t.thinking, "thinking", "", "the conversation's `LEVEL` of thinking: off, low, medium or high")
	flags.StringVar(&t.instructions, "instructions", "", "`TEXT` that replaces the agent's own instructions in the conversation")
	flags.StringSliceVar(&t.tools, "tools", nil, "the only tools that the conversation has, as `NAMES` with commas; a name may hold *")
}

func (t *tailoring) changesSettings() bool {
	return t.thinking != "" || t.instructions != "" || t.tools != nil
}

func (t *tailoring) apply(s *core.Settings) {
	s.Thinking, s.Instructions = cmp.Or(model.Thinking(t.thinking), s.Thinking), cmp.Or(t.instructions, s.Instructions)
	if t.tools != nil {
		s.Tools = t.tools
	}
}

func (t *tailoring) attach(in *core.Input) error {
	for _, path := range t.images {
		data, err := readAttachment(path)
		if err != nil {
			return err
		}
		image := model.Image{MediaType: http.DetectContentType(data), Data: data}
		if !strings.HasPrefix(image.MediaType, "image/") {
			return fmt.Errorf("%s is not an image", path)
		}
		in.Images = append(in.Images, image)
	}
	if t.schema == "" {
		return nil
	}
	raw, err := readAttachment(t.schema)
	if err != nil {
		return err
	}
	if raw, err = config.Decode(raw); err == nil {
		err = json.Unmarshal(raw, &in.AnswerSchema)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t.schema, err)
	}
	return nil
}

func readAttachment(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, core.MaxMessageBytes+1))
	if err == nil && len(data) > core.MaxMessageBytes {
		err = fmt.Errorf("%s: a message may have at most %d MiB", path, core.MaxMessageBytes>>20)
	}
	return data, err
}

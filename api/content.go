package api

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
)

// contentPart is a part of a message in Chat Completions or AG-UI, which differ only in their images.
type contentPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
	Source struct {
		Type     string `json:"type"`
		Value    string `json:"value"`
		MimeType string `json:"mimeType"`
	} `json:"source"`
}

// readContent reads a message's content, which is text or a list of parts.
func readContent(content json.RawMessage) (in core.Input, err error) {
	if len(content) == 0 || json.Unmarshal(content, &in.Text) == nil {
		return in, nil
	}
	var parts []contentPart
	if json.Unmarshal(content, &parts) != nil {
		return in, invalid("a message's content must be text or a list of parts")
	}
	var texts []string
	for _, part := range parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "image", "image_url":
			image, err := part.image()
			if err != nil {
				return in, err
			}
			in.Images = append(in.Images, image)
		default:
			return in, invalid("a message may hold text and images, but not %.40q", part.Type)
		}
	}
	in.Text = strings.Join(texts, "\n")
	return in, nil
}

func (p contentPart) image() (image model.Image, err error) {
	encoded := p.Source.Value
	if image.MediaType = p.Source.MimeType; p.Source.Type != "data" {
		rest, inline := strings.CutPrefix(p.ImageURL.URL+p.Source.Value, "data:")
		if image.MediaType, encoded, _ = strings.Cut(rest, ";base64,"); !inline {
			return image, invalid("an image must be in the message, since the server fetches no URL")
		}
	}
	if image.Data, err = base64.StdEncoding.DecodeString(encoded); err != nil {
		return image, invalid("an image's data is not base64")
	}
	return image, nil
}

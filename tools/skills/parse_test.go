package skills

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/tools/internal/plain"
)

func TestFrontMatterAsPeopleWriteIt(t *testing.T) {
	for front, want := range map[string]string{
		"description: Use when: the user asks about PDFs":                      "Use when: the user asks about PDFs",
		"description: >-\n  Folded\n\n  # over\n  ---\n  lines\nlicense: MIT":  "Folded # over --- lines",
		"description: | # why\n  Trigger: a\n  name: b":                        "Trigger: a name: b",
		"description:\n  On the next line":                                     "On the next line",
		"description: Wrapped by\nan editor: at the margin":                    "Wrapped by an editor: at the margin",
		`description: "Say \"h\u00e9\" in C:\docs" # why`:                      `Say "hé" in C:\docs`,
		"description: 'It''s\n  # fine'":                                       "It's # fine",
		`description: "Quoted" at the start only`:                              `"Quoted" at the start only`,
		"description: C# and issue #12 # a comment":                            "C# and issue #12",
		"metadata:\n  description: no\n  name: no\n# note\nDescription :\tyes": "yes",
		"allowed-tools:\n- Bash(git:*)\n\"description\": [draft] yes":          "[draft] yes",
	} {
		clean := "---\nname: pdf\n" + front + "\n---\n\n# Body\n---\ntext\n"
		for _, file := range []string{clean, "\ufeff\r\n" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.ReplaceAll(clean, "\n", "\r")} {
			got, err := parse(file)
			require.NoError(t, err, front)
			require.Equal(t, Draft{Name: "pdf", Description: want, Body: "# Body\n---\ntext"}, got)
		}
	}
	for file, cause := range map[string]string{
		"": "must start with front matter", "# Title\n---": "must start with front matter", "---\nname: a\n": "must end with",
		"---\nname: a\n---\nbody": "no description", "\xff\xfe-\x00-\x00": "UTF-8",
	} {
		_, err := parse(file)
		require.ErrorContains(t, err, cause)
	}
}

func TestWhateverAYAMLLibraryWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("ab é界\"'\\#:|>-[{\n\t😀")), 0, 200, -1).Draw(t, "text") + "x"
		front, err := yaml.Marshal(map[string]any{"name": "a", "description": text, "metadata": map[string]string{"description": "no"}})
		require.NoError(t, err)
		got, err := parse("---\n" + string(front) + "---\nbody")
		require.NoError(t, err)
		require.Equal(t, Draft{Name: "a", Description: plain.Line(text), Body: "body"}, got, string(front))
	})
}

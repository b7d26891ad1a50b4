//go:build !wasip1

package skills_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools/skills"
)

func file(name, description, body string) string {
	return "---\nname: " + name + "\ndescription: " + description + "\n---\n" + body + "\n"
}

func open(t *testing.T, opts skills.Options) *exttest.Rig {
	return exttest.New(t, exttest.With(skills.Extension(opts)))
}

func get(r *exttest.Rig, name string) skills.Detail {
	return exttest.Call[skills.Detail](r, "skills/get", skills.Request{Name: name})
}

const saveDeploy = `!skill_write {"name":"deploy","description":"Ship it.","body":"Run make ship.","note":"first"}`

func TestThePromptNamesSkillsOfEverySourceAndBodiesLoadOnDemand(t *testing.T) {
	config := exttest.With(skills.Extension(skills.Options{User: fstest.MapFS{
		"pdf/SKILL.md":           {Data: []byte(file("pdf", "The user's.", "hidden"))},
		"mail/SKILL.md":          {Data: []byte(file("mail", "Write mail.", "BODY of mail"))},
		"mail/references/faq.md": {Data: []byte("An answer.\r\n")},
		"README.md":              {Data: []byte("not a skill")},
	}}))
	w := exttest.NewWorkspace(t, &config)
	w.Write(".gitignore", ".agents\n")
	w.Write(".agents/skills/pdf/SKILL.md", file("pdf", "Use when: PDFs.", "BODY of pdf"))
	w.Write(".agents/skills/pdf/scripts/fill.py", "print(1)")
	w.Write(".agents/skills/broken/SKILL.md", "no front matter")
	w.Write(".agents/skills/empty/notes.txt", "")
	w.Write("vendor/kit/SKILL.md", file("Lint Kit", "Linked in.", "BODY of kit"))
	require.NoError(t, os.Symlink("../../vendor/kit", filepath.Join(w.Dir, ".agents/skills/kit")))
	r := exttest.New(t, config)
	exttest.Call[any](r, "skills/save", skills.Draft{Text: file("deploy", "Ship it.", "BODY of deploy")})

	prompt := r.Prompt("a")
	require.True(t, strings.HasSuffix(prompt, "\n- Lint Kit: Linked in.\n- deploy: Ship it.\n- mail: Write mail.\n- pdf: Use when: PDFs."), prompt)
	for call, want := range map[string]string{
		`{"name":"pdf"}`: "Its files: scripts/fill.py]\n\nBODY of pdf", `{"name":"mail"}`: "Its files: references/faq.md]\n\nBODY of mail",
		`{"name":"Lint Kit"}`: "BODY of kit", `{"name":"deploy"}`: "BODY of deploy",
		`{"name":"mail","file":"references/faq.md"}`: "An answer.\n", `{"name":"pdf","file":"./scripts/fill.py"}`: "print(1)",
		`{"name":"mail","file":"../pdf/SKILL.md"}`: "not a path inside", `{"name":"mail","file":"nope"}`: "does not exist",
		`{"name":"broken"}`: "broken/SKILL.md: it must start with front matter", `{}`: "- mail: Write mail.",
	} {
		require.Contains(t, r.Say("a", "!skill "+call), want)
	}
	require.Contains(t, r.Say("a", `!skill_write {"name":"mail","description":"d","body":"b"}`), "the user's skill of that name is used")

	list := exttest.Call[skills.List](r, "skills/list", nil)
	var shadowed []string
	for _, s := range list.Skills {
		if s.Shadowed {
			shadowed = append(shadowed, s.Name+" "+string(s.Source))
		}
	}
	require.Equal(t, []string{"mail space", "pdf user"}, shadowed)
	require.Len(t, list.Problems, 1)
	require.Equal(t, "hidden", exttest.Call[skills.Detail](r, "skills/get", skills.Request{Name: "pdf", Source: skills.User}).Body)

	w.Write(".agents/skills/new/SKILL.md", file("new", "Later.", "x"))
	r.Restart()
	trips := w.Trips.Load()
	require.Equal(t, prompt, r.Prompt("a"))
	require.Equal(t, trips, w.Trips.Load())
	require.Contains(t, r.Prompt("b"), "- new: Later.")
}

func TestAnUnreachableRunnerLeavesTheOtherSourcesOnOffer(t *testing.T) {
	config := exttest.With(skills.Extension(skills.Options{}))
	w := exttest.NewWorkspace(t, &config)
	w.Write(".agents/skills/pdf/SKILL.md", file("pdf", "PDFs.", "x"))
	synctest.Test(t, func(t *testing.T) {
		r := exttest.New(t, config)
		exttest.Call[any](r, "skills/save", skills.Draft{Name: "deploy", Description: "Ship it.", Body: "Run make ship."})
		w.Down.Store(true)
		require.True(t, strings.HasSuffix(r.Prompt("a"), "- deploy: Ship it."))
		require.Contains(t, r.Say("a", `!skill {"name":"deploy"}`), "make ship")
		w.Down.Store(false)
		require.Contains(t, r.Prompt("a"), "- pdf: PDFs.")
	})
}

func TestVersionsRollbackAndPinning(t *testing.T) {
	r := open(t, skills.Options{})
	r.Say("a", saveDeploy)
	require.Contains(t, r.Say("a", saveDeploy), "version 1", "the same text is no new version")
	require.Contains(t, r.Say("b", `!skill_write {"name":"deploy","old_text":"ship","new_text":"release"}`), "version 2")
	require.Contains(t, r.Say("b", `!skill_write {"name":"deploy","action":"edit","old_text":"e"}`), "must occur once")
	require.Contains(t, r.Say("c", `!skill {"name":"deploy"}`), "Run make release.")
	exttest.Call[any](r, "skills/rollback", skills.Request{Name: "deploy", Version: 1})
	r.Restart()

	d := get(r, "deploy")
	require.Equal(t, "agent 3 1 Run make ship.", fmt.Sprint(d.Origin, " ", d.Version, " ", d.Uses, " ", d.Body))
	var history []string
	for _, v := range d.Versions {
		history = append(history, fmt.Sprintf("%d %s %s %s", v.Version, v.Origin, v.Conversation, v.Note))
	}
	require.Equal(t, []string{"1 agent a first", "2 agent b ", "3 user  back to version 1"}, history)
	require.Equal(t, "Run make release.", exttest.Call[skills.Detail](r, "skills/get", skills.Request{Name: "deploy", Version: 2}).Body)

	exttest.Call[any](r, "skills/pin", skills.Request{Name: "deploy", Pinned: true})
	for _, args := range []string{`"body":"x"`, `"action":"archive"`, `"action":"rollback","version":2`, `"old_text":"Run"`} {
		require.Contains(t, r.Say("a", `!skill_write {"name":"deploy",`+args+`}`), "has pinned")
	}
	require.Equal(t, 4, exttest.Call[skills.Skill](r, "skills/save", skills.Draft{Name: "deploy", Body: "The user may."}).Version)
}

func TestBadInputIsRefusedAndStoresNothing(t *testing.T) {
	r := open(t, skills.Options{})
	for draft, refusal := range map[skills.Draft]error{
		{Name: "Bad Name", Description: "d", Body: "b"}: core.ErrInvalid, {Name: "a--b", Description: "d", Body: "b"}: core.ErrInvalid,
		{Name: "a/b", Description: "d", Body: "b"}: core.ErrInvalid, {Name: "a", Body: "b"}: core.ErrInvalid, {Text: "# no"}: core.ErrInvalid,
		{Name: "a", Description: "d", Body: strings.Repeat("b", skills.MaxBodyBytes+1)}: core.ErrLimit,
	} {
		_, err := exttest.Try[any](t.Context(), r, "skills/save", draft)
		require.ErrorIs(t, err, refusal)
	}
	for _, endpoint := range []string{"get", "pin", "archive", "rollback"} {
		_, err := exttest.Try[any](t.Context(), r, "skills/"+endpoint, skills.Request{Name: "a"})
		require.ErrorIs(t, err, core.ErrNotFound)
	}
	require.Empty(t, r.Stored("skills."))
}

func TestUnusedSkillsOfTheAgentAreArchivedAndNeverDeleted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t, skills.Options{})
		for _, name := range []string{"idle", "pinned", "used"} {
			r.Say("a", `!skill_write {"name":"`+name+`","description":"d","body":"b"}`)
		}
		exttest.Call[any](r, "skills/save", skills.Draft{Name: "users", Description: "d", Body: "b"})
		exttest.Call[any](r, "skills/pin", skills.Request{Name: "pinned", Pinned: true})
		time.Sleep(skills.DefaultStaleAfter)
		r.Say("a", `!skill {"name":"used"}`)
		time.Sleep(time.Hour)
		require.True(t, strings.HasSuffix(r.Prompt("b"), "follow it.\n- pinned: d\n- used: d\n- users: d"))
		require.Len(t, exttest.Call[skills.List](r, "skills/list", nil).Skills, 3)
		require.Len(t, exttest.Call[skills.List](r, "skills/list", skills.Request{Archived: true}).Skills, 4)
		require.Contains(t, r.Say("b", `!skill {}`), "Archived: idle")

		r.Say("b", `!skill {"name":"idle"}`)
		require.False(t, get(r, "idle").Archived, "using a stale skill brings it back")
		exttest.Call[any](r, "skills/archive", skills.Request{Name: "idle", Archived: true})
		require.Contains(t, r.Say("b", `!skill {"name":"idle"}`), "is archived")
		r.Say("b", `!skill_write {"name":"idle","action":"restore"}`)
		require.Contains(t, r.Prompt("c"), "- idle: d")
	})
}

func TestThePromptStaysBoundedAndSaysWhatIsLeftOut(t *testing.T) {
	many := fstest.MapFS{}
	for i := range skills.MaxPerFolder + 1 {
		many[fmt.Sprintf("s%03d/SKILL.md", i)] = &fstest.MapFile{Data: []byte(file("", strings.Repeat("d", 2000), "b"))}
	}
	r := open(t, skills.Options{User: many})
	prompt := r.Prompt("a")
	require.Less(t, len(prompt), skills.MaxPromptBytes+200)
	require.Contains(t, prompt, "[469 more")
	require.Equal(t, []string{"user skills: .: only the first 500 are used"}, exttest.Call[skills.List](r, "skills/list", nil).Problems)
}

func TestADeniedWriteStoresNothing(t *testing.T) {
	r := open(t, skills.Options{Ask: true})
	sub, err := r.Conversation("a").Send(t.Context(), core.Input{Text: saveDeploy})
	require.NoError(t, err)
	require.NoError(t, r.Answer(t.Context(), r.Pending(sub).ID, core.Answer{}))
	_, err = sub.Wait(t.Context())
	require.NoError(t, err)
	require.Empty(t, r.Stored("skills."))
}

func TestAKillAtAnyCommitMakesOneVersionAndCountsOneUse(t *testing.T) {
	exttest.AtEveryCommit(t, func() *exttest.Rig {
		r := open(t, skills.Options{})
		r.Say("a", saveDeploy)
		return r
	}, func(ctx context.Context, r *exttest.Rig) error {
		if err := r.Once(ctx, "b", `!skill_write {"name":"deploy","old_text":"Run","new_text":"Run, then"}`); err != nil {
			return err
		}
		return r.Once(ctx, "c", `!skill {"name":"deploy"}`)
	}, func(r *exttest.Rig) {
		d := get(r, "deploy")
		require.Equal(t, []any{2, 1, "Run, then make ship."}, []any{d.Version, d.Uses, d.Body})
	})
}

func TestAFullSpaceRefusesANewSkillAndTakesARevision(t *testing.T) {
	r := open(t, skills.Options{})
	for i := range skills.MaxInSpace {
		exttest.Call[any](r, "skills/save", skills.Draft{Name: fmt.Sprint("s", i), Description: "d", Body: "b"})
	}
	_, err := exttest.Try[any](t.Context(), r, "skills/save", skills.Draft{Name: "more", Description: "d", Body: "b"})
	require.ErrorIs(t, err, core.ErrLimit)
	require.Equal(t, 2, exttest.Call[skills.Skill](r, "skills/save", skills.Draft{Name: "s0", Body: "c"}).Version)
}

// counted is a folder that counts what is opened in it.
type counted struct {
	fs.FS
	opened atomic.Int32
}

func (c *counted) Open(name string) (fs.File, error) {
	c.opened.Add(1)
	return c.FS.Open(name)
}

func TestASkillInTheFolderOfItsNameIsReadAloneAndComesFirst(t *testing.T) {
	user := &counted{FS: fstest.MapFS{
		"copy/SKILL.md": {Data: []byte(file("mail", "A copy.", "x"))},
		"mail/SKILL.md": {Data: []byte(file("mail", "Write mail.", "x"))},
	}}
	r := open(t, skills.Options{User: user})
	require.Equal(t, "mail", get(r, "mail").Path)
	require.EqualValues(t, 4, user.opened.Load(), "a look and a read, for its description and for its body")
	require.True(t, strings.HasSuffix(r.Prompt("a"), "- mail: Write mail."))

	exttest.Call[any](r, "skills/save", skills.Draft{Name: "mail", Description: "d", Body: "b"})
	require.True(t, exttest.Call[skills.Detail](r, "skills/get", skills.Request{Name: "mail", Source: skills.Space}).Shadowed)
}

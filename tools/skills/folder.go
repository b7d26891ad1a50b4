package skills

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/tools/internal/plain"
)

const (
	workspaceFolder = ".agents/skills"
	skillFile       = "SKILL.md"
	// frontBytes is how much of each file is read to list it.
	frontBytes = 16 << 10
	// readers is how many files are fetched at once.
	readers = 16
	// patience is how long one look into the workspace may take, and scanPatience a whole scan.
	patience     = 5 * time.Second
	scanPatience = 15 * time.Second
	// maxFiles is how many of a skill's other files are named to the model.
	maxFiles = 100
)

// errUnreachable marks a failure that may pass, unlike a fault in a file.
var errUnreachable = errors.New("the workspace cannot be read just now")

// folder is a place that holds a folder for each skill. A missing path is [fs.ErrNotExist].
type folder interface {
	source() Source
	// base is the path that holds the skills' folders.
	base() string
	// folders names up to [maxPerFolder] of them, and says whether there are more.
	folders(ctx context.Context) (names []string, more bool, err error)
	read(ctx context.Context, file string, limit int) (text string, cut bool, err error)
	// files lists what lies below a skill's folder, relative to it, as far as it can.
	files(ctx context.Context, dir string) []string
}

func (l library) folders(s *core.Space) []folder {
	if l.User == nil {
		return []folder{workspace{s}}
	}
	return []folder{workspace{s}, userFolder{l.User}}
}

// scan adds a folder's skills to the list, and what is wrong with the others.
func scan(ctx context.Context, f folder, list *List) {
	ctx, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	report := func(where string, err error) {
		if !errors.Is(err, fs.ErrNotExist) {
			list.unreachable = list.unreachable || errors.Is(err, errUnreachable)
			list.Problems = append(list.Problems, fmt.Sprintf("%s skills: %s: %v", f.source(), path.Join(f.base(), where), err))
		}
	}
	names, more, err := f.folders(ctx)
	if err != nil {
		report("", err)
	} else if more {
		report("", fmt.Errorf("only the first %d are used", maxPerFolder))
	}
	skills, errs := make([]Skill, len(names)), make([]error, len(names))
	var wg sync.WaitGroup
	for first := range min(readers, len(names)) {
		wg.Go(func() {
			for i := first; i < len(names); i += readers {
				skills[i], errs[i] = describe(ctx, f, names[i])
			}
		})
	}
	wg.Wait()
	var renamed []Skill // these yield to a skill that is in the folder of its name
	for i, err := range errs {
		switch {
		case err != nil:
			report(names[i]+"/"+skillFile, err)
		case skills[i].Name != names[i]:
			renamed = append(renamed, skills[i])
		default:
			list.Skills = append(list.Skills, skills[i])
		}
	}
	list.Skills = append(list.Skills, renamed...)
}

// findIn returns a folder's skill of that name. If it has to scan the folder, it adds to the list.
func findIn(ctx context.Context, f folder, name string, list *List) (Skill, bool) {
	// A skill is nearly always in the folder of its name, which saves reading all the others.
	if checkName(name) == nil {
		if skill, err := describe(ctx, f, name); err == nil && skill.Name == name {
			return skill, true
		}
	}
	earlier := len(list.Skills)
	scan(ctx, f, list)
	for _, skill := range list.Skills[earlier:] {
		if skill.Name == name {
			return skill, true
		}
	}
	return Skill{}, false
}

func describe(ctx context.Context, f folder, name string) (Skill, error) {
	dir := path.Join(f.base(), name)
	text, _, err := f.read(ctx, dir+"/"+skillFile, frontBytes)
	if err != nil {
		return Skill{}, err
	}
	draft, err := parse(text)
	if draft.Name == "" || len(draft.Name) > 4*maxNameBytes {
		draft.Name = plain.Line(name)
	}
	return Skill{Name: draft.Name, Description: draft.Description, Source: f.source(), Path: dir}, err
}

func (l library) folderOf(s *core.Space, skill Skill) folder {
	if skill.Source == User {
		return userFolder{l.User}
	}
	return workspace{s}
}

// readFile returns one of a skill's files, or for "" the body of its SKILL.md.
func readFile(ctx context.Context, f folder, skill Skill, file string) (string, error) {
	name := skillFile
	if file != "" {
		if name = path.Clean(file); !fs.ValidPath(name) || strings.Contains(name, `\`) {
			return "", fmt.Errorf("%w: %.200q is not a path inside the skill's folder", core.ErrInvalid, file)
		}
	}
	text, cut, err := f.read(ctx, skill.Path+"/"+name, maxBodyBytes)
	if err == nil && file == "" {
		var draft Draft
		draft, err = parse(text)
		text = draft.Body
	} else if err == nil {
		text, err = plain.File(text)
	}
	if err != nil {
		return "", fmt.Errorf("%.200s: %w", name, err)
	}
	if cut {
		text += fmt.Sprintf("\n[Only the first %d KiB are shown.]", maxBodyBytes>>10)
	}
	return text, nil
}

type workspace struct{ *core.Space }

func (workspace) source() Source { return Workspace }
func (workspace) base() string   { return workspaceFolder }

func (w workspace) look(ctx context.Context, args env.Args) (env.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	result, err := w.Look(ctx, args)
	switch {
	case err != nil:
		return env.Result{}, fmt.Errorf("%w: %v", errUnreachable, err)
	case result.NotFound:
		return env.Result{}, fs.ErrNotExist
	case result.Failed:
		return env.Result{}, errors.New(result.Text)
	}
	return result, nil
}

func (w workspace) folders(ctx context.Context) (names []string, more bool, err error) {
	// Unlike a search, a listing follows links and shows what git ignores.
	result, err := w.look(ctx, env.Ls{Path: workspaceFolder, Limit: maxPerFolder})
	for line := range strings.SplitSeq(result.Text, "\n") {
		if name, ok := strings.CutSuffix(line, "/"); ok {
			names = append(names, name)
		}
	}
	return names, result.Truncated, err
}

func (w workspace) read(ctx context.Context, file string, limit int) (string, bool, error) {
	result, err := w.look(ctx, env.Raw{Path: file, MaxBytes: limit})
	return result.Text, result.Truncated, err
}

func (w workspace) files(ctx context.Context, dir string) (names []string) {
	result, _ := w.look(ctx, env.Find{Pattern: "*", Path: dir, Limit: maxFiles})
	for line := range strings.SplitSeq(result.Text, "\n") {
		if name, ok := strings.CutPrefix(line, dir+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

type userFolder struct{ fs.FS }

func (userFolder) source() Source { return User }
func (userFolder) base() string   { return "." }

func (u userFolder) folders(context.Context) (names []string, more bool, err error) {
	entries, err := fs.ReadDir(u.FS, ".")
	for _, entry := range entries {
		// Skills are often linked in from elsewhere, and Stat follows links.
		if info, err := fs.Stat(u.FS, entry.Name()); err == nil && info.IsDir() {
			if len(names) == maxPerFolder {
				return names, true, nil
			}
			names = append(names, entry.Name())
		}
	}
	return names, false, err
}

func (u userFolder) read(_ context.Context, file string, limit int) (string, bool, error) {
	if info, err := fs.Stat(u.FS, file); err != nil {
		return "", false, err
	} else if !info.Mode().IsRegular() {
		return "", false, errors.New("it is not a regular file")
	}
	f, err := u.Open(file)
	if err != nil {
		return "", false, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	return excerpt.Cut(string(data), limit), len(data) > limit, err
}

func (u userFolder) files(_ context.Context, dir string) (names []string) {
	_ = fs.WalkDir(u.FS, dir, func(file string, entry fs.DirEntry, err error) error { // it returns no error
		switch {
		case err != nil || len(names) == maxFiles:
			return fs.SkipAll
		case !entry.IsDir():
			names = append(names, strings.TrimPrefix(file, dir+"/"))
		case file != dir && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		}
		return nil
	})
	return names
}

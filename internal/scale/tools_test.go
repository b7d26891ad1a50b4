//go:build unix

package scale

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/tools/codemode"
	"github.com/perdure/perdure/tools/schedule"
	"github.com/perdure/perdure/tools/skills"
)

// BenchmarkTools is [BenchmarkGo] for the stock tools. Where a name has "beside", the job stays the
// same and only what lies beside it grows, so the ideal growth is one.
func BenchmarkTools(b *testing.B) {
	reportGrowth(b,
		saveSkills, loadSkill, saveSchedules, fireSchedules, mcpTurns, mcpCalls, mcpResult, scriptReads, scriptWrites,
		virtualWrites, virtualGrep, virtualFindBelow, runnerFind, runnerRewrite,
	)
}

func TestSavingReadsNoneOfWhatWasSavedBefore(t *testing.T) {
	for _, w := range []workload{saveSkills, saveSchedules} {
		t.Run(w.name, func(t *testing.T) {
			assert.Less(t, costOf(t, w, 250).allocated, 9*costOf(t, w, 50).allocated)
		})
	}
}

func TestLoadingASkillReadsNoOther(t *testing.T) {
	assert.Less(t, costOf(t, loadSkill, 500).allocated, 2*costOf(t, loadSkill, 50).allocated)
}

func (t *toolRig) saveSkills(n int) {
	for i := range n {
		t.request("skills", "save", skills.Draft{Name: fmt.Sprint("s", i), Description: prose(200), Body: prose(2000)})
	}
}

var saveSkills = workload{"save-skills", 200, func(r *rig, n int) func() {
	t := r.inVirtual(skills.Extension(skills.Options{}))
	return func() { t.saveSkills(n) }
}}

var loadSkill = workload{"50-loads-beside-skills", 200, func(r *rig, n int) func() {
	t := r.inVirtual(skills.Extension(skills.Options{}))
	t.saveSkills(n)
	return t.using(50, "skill", object{"name": "s0"})
}}

func (t *toolRig) saveSchedules(n int) {
	for i := range n {
		t.request("schedule", "save", schedule.Spec{Name: fmt.Sprint("s", i), Prompt: prose(500), Cron: "0 9 * * *", Zone: "Europe/Oslo"})
	}
}

var saveSchedules = workload{"save-schedules", 100, func(r *rig, n int) func() {
	t := r.inVirtual(schedule.Extension(schedule.Options{}))
	return func() { t.saveSchedules(n) }
}}

var fireSchedules = workload{"schedules-due-at-once", 100, func(r *rig, n int) func() {
	t := r.inVirtual(schedule.Extension(schedule.Options{}))
	t.saveSchedules(n)
	return func() {
		t.skipped.Add(int64(25 * time.Hour))
		require.NoError(t, t.space.Engine().Wake(t.ctx))
		t.idle()
		list, err := t.space.Request(t.ctx, "schedule", "list", nil)
		require.NoError(t, err)
		for _, s := range list.(schedule.List).Schedules {
			require.Equal(t, core.Done, s.Last.Status)
		}
	}
}}

var mcpTurns = workload{"100-turns-beside-mcp-tools", 500, func(r *rig, n int) func() {
	t := r.inVirtual(r.mcpServer(n, "ok"))
	t.wait(t.send(0))
	return t.using(100, "ls", object{})
}}

var mcpCalls = workload{"mcp-calls", 50, func(r *rig, n int) func() {
	return r.inVirtual(r.mcpServer(10, "ok")).using(n, "mcp__s__tool0", object{})
}}

var mcpResult = workload{"mcp-result-kB", 500, func(r *rig, n int) func() {
	return r.inVirtual(r.mcpServer(10, source(n*1000))).using(1, "mcp__s__tool0", object{})
}}

func scriptOf(name string, usual int, call string) workload {
	return workload{name, usual, func(r *rig, n int) func() {
		code := fmt.Sprintf("for (let i = 0; i < %d; i++) await tools.%s", n, call)
		return r.inRunner(codemode.Extension()).using(1, "run_script", object{"code": code})
	}}
}

// A script's writes stay in the runner's journal until it ends.
var scriptReads, scriptWrites = scriptOf("script-reads", 500, "ls({})"), scriptOf("script-writes", 200, "write({path: 'f' + i, content: 'a'})")

func sourceFile(i int) (path, content string) {
	return fmt.Sprintf("p%d/q%d/f%d.go", i/400, i/20, i), source(1000)
}

var virtualWrites = workload{"virtual-writes", 500, func(r *rig, n int) func() {
	t := r.inVirtual()
	return func() { t.write(n, sourceFile) }
}}

var virtualGrep = workload{"virtual-grep-files", 500, func(r *rig, n int) func() {
	t := r.inVirtual()
	t.write(n, sourceFile)
	return t.using(1, "grep", object{"pattern": "absent"})
}}

var virtualFindBelow = workload{"20-virtual-finds-beside-folders", 500, func(r *rig, n int) func() {
	t := r.inVirtual()
	t.write(n, func(i int) (string, string) { return fmt.Sprint("p/", i, "/f"), "a" })
	return t.using(20, "find", object{"path": "p/0", "pattern": "*"})
}}

var runnerFind = workload{"5-runner-finds-files", 1000, func(r *rig, n int) func() {
	t := r.inRunner()
	t.write(n, sourceFile)
	return t.using(5, "find", object{"pattern": "f7.go"})
}}

var runnerRewrite = workload{"runner-rewrite-and-diff-kB", 100, func(r *rig, n int) func() {
	t, text := r.inRunner(), source(n*1000)
	t.write(1, func(int) (string, string) { return "f", text })
	return t.using(1, "write", object{"path": "f", "content": strings.ReplaceAll(text, "0)", "1)")})
}}

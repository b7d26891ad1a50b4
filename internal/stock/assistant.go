package stock

import (
	"cmp"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/tools/memory"
	"github.com/perdure/perdure/tools/project"
	"github.com/perdure/perdure/tools/recall"
	"github.com/perdure/perdure/tools/schedule"
	"github.com/perdure/perdure/tools/skills"
)

// assistant is the extensions that outlast a conversation. What changes least comes first in the prompt.
func assistant(getenv func(string) string) []core.Extension {
	file, _ := settings.Read(getenv) // whoever opens the space reports a fault in them
	zone := cmp.Or(getenv("PERDURE_TIME_ZONE"), file.TimeZone, machineZone(getenv))
	return []core.Extension{
		project.Extension(),
		skills.Extension(skills.Options{User: userSkills(getenv)}),
		memory.Extension(memory.Options{}),
		recall.Extension(),
		schedule.Extension(schedule.Options{WebhookSecret: getenv("PERDURE_WEBHOOK_SECRET"), Zone: zone}),
	}
}

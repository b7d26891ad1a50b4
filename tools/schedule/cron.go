package schedule

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// cron is the five fields of a crontab line, as sets. It knows what clocks show, and nothing of
// zones. The lightest maintained cron library would add 181 kB to a module; the tests compare with it.
type cron struct {
	minutes, hours, days, months, weekdays uint64
	lastDay                                bool
	// eitherDay is set if both day fields are restricted, when one of them is enough.
	eitherDay bool
}

const allHours = 1<<24 - 1

func parseCron(expression string) (*cron, error) {
	fields := strings.Fields(strings.ToLower(cmp.Or(shorthand(expression), expression)))
	if len(fields) != 5 {
		return nil, invalid("cron %.80q: the fields are minute, hour, day of month, month and day of week; a time zone goes in zone", expression)
	}
	open := func(field string) bool { return field == "*" || field == "?" }
	c := &cron{eitherDay: !open(fields[2]) && !open(fields[4])}
	for i, f := range []struct {
		set         *uint64
		name, names string
		low, high   int
	}{
		{&c.minutes, "minute", "", 0, 59}, {&c.hours, "hour", "", 0, 23}, {&c.days, "day of month", "", 1, 31},
		{&c.months, "month", "jan feb mar apr may jun jul aug sep oct nov dec ", 1, 12},
		{&c.weekdays, "day of week", "sun mon tue wed thu fri sat ", 0, 7},
	} {
		for part := range strings.SplitSeq(fields[i], ",") {
			set := parseRange(part, f.names, f.low, f.high)
			if f.set == &c.days && part == "l" {
				c.lastDay = true
			} else if set == 0 {
				return nil, invalid("cron %.80q: the %s %.20q is not *, a value or a rising range within %d-%d, with an optional /step",
					expression, f.name, part, f.low, f.high)
			}
			*f.set |= set
		}
	}
	c.weekdays |= c.weekdays >> 7 // 7 is Sunday too
	return c, nil
}

func shorthand(expression string) string {
	switch strings.ToLower(expression) {
	case "@hourly":
		return "0 * * * *"
	case "@daily", "@midnight":
		return "0 0 * * *"
	case "@weekly":
		return "0 0 * * 0"
	case "@monthly":
		return "0 0 1 * *"
	case "@yearly", "@annually":
		return "0 0 1 1 *"
	}
	return ""
}

// parseRange reads *, A or A-B, and /STEP. It returns the empty set for anything else.
func parseRange(part, names string, low, high int) (set uint64) {
	value := func(text string) int {
		if at := strings.Index(names, text+" "); len(text) == 3 && at >= 0 {
			return low + at/4
		} else if n, err := strconv.ParseUint(text, 10, 8); err == nil {
			return int(n)
		}
		return -1
	}
	span, stepText, stepped := strings.Cut(part, "/")
	from, to, ranged := strings.Cut(span, "-")
	first, last, step := value(from), value(to), 1
	switch {
	case span == "*" || span == "?":
		first, last = low, high
	case !ranged && stepped:
		last = high
	case !ranged:
		last = first
	case to == "sun" && last == 0 && first > 0:
		last = 7
	}
	if stepped {
		step, _ = strconv.Atoi(stepText)
	}
	// A step as long as its field, such as */90 for minutes, would not do what it seems to.
	if first < low || last > high || step < 1 || step > high {
		return 0
	}
	for n := first; n <= last; n += step {
		set |= 1 << n
	}
	return set
}

// next returns the first matching minute after t, both in UTC, or zero if there is none.
func (c *cron) next(t time.Time) time.Time {
	const years = 9 // eight can lie between leap days
	has := func(set uint64, n int) bool { return set>>n&1 != 0 }
	t = t.Truncate(time.Minute).Add(time.Minute)
	for last := t.Year() + years; t.Year() <= last; {
		day := has(c.days, t.Day()) || c.lastDay && t.AddDate(0, 0, 1).Day() == 1
		weekday, step := has(c.weekdays, int(t.Weekday())), time.Minute
		switch today := day && weekday || c.eitherDay && (day || weekday); {
		case !today || !has(c.months, int(t.Month())):
			step = 24 * time.Hour
		case !has(c.hours, t.Hour()):
			step = time.Hour
		case has(c.minutes, t.Minute()):
			return t
		}
		t = t.Truncate(step).Add(step)
	}
	return time.Time{}
}

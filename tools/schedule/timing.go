package schedule

import (
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/internal/zones"
)

// maxCounted bounds the counting of a cron schedule's missed times.
const maxCounted = 10_000

// timing is the times of a spec. Exactly one of at, every and cron is set.
type timing struct {
	zone   *time.Location
	at     time.Time
	every  time.Duration
	anchor time.Time
	cron   *cron
}

func loadZone(name string) (*time.Location, error) {
	zone, err := zones.Load(name)
	if err != nil {
		return nil, invalid("%.80q is not an IANA time zone, such as Europe/Oslo or UTC", name)
	}
	return zone, nil
}

func parseTiming(spec Spec, anchor time.Time) (t timing, err error) {
	if t.zone, err = loadZone(spec.Zone); err != nil {
		return t, err
	}
	at, every, expression := strings.TrimSpace(spec.At), strings.TrimSpace(spec.Every), strings.TrimSpace(spec.Cron)
	switch t.anchor = anchor; {
	case min(len(at), 1)+min(len(every), 1)+min(len(expression), 1) != 1:
		err = invalid("a schedule needs exactly one of at, every and cron")
	case strings.HasPrefix(at, "+"):
		var delay time.Duration
		delay, err = parseDuration(at[1:])
		t.at = anchor.Add(delay)
	case at != "":
		t.at, err = parseTime(at, t.zone)
	case every != "":
		t.every, err = parseDuration(every)
	default:
		t.cron, err = parseCron(expression)
	}
	return t, err
}

// parseDuration also reads a leading number of days, each of 24 hours.
func parseDuration(text string) (time.Duration, error) {
	const longest = 100 * 365 * 24 * time.Hour
	days, rest, ok := strings.Cut(text, "d")
	if !ok {
		days, rest = "0", text
	}
	n, badDays := strconv.ParseUint(days, 10, 15)
	d, badRest := time.ParseDuration("0s" + rest)
	total := time.Duration(n)*24*time.Hour + min(d, longest)
	if badDays != nil || badRest != nil || total < minInterval || total >= longest {
		return 0, invalid("%.40q is not a duration from %v to 100 years, such as 90m, 24h or 7d", text, minInterval)
	}
	return total.Truncate(time.Millisecond), nil
}

func parseTime(text string, zone *time.Location) (time.Time, error) {
	spelled := strings.Replace(text, " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, spelled); err == nil {
			return t.UTC(), nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if wall, err := time.Parse(layout, spelled); err == nil {
			return firstShowing(wall, zone), nil
		}
	}
	return time.Time{}, invalid("%.60q is not a time such as 2027-03-01T09:00, 2027-03-01T09:00:00+01:00 or +20m", text)
}

// period returns a zone's offset at t, and until when that holds at least.
func period(t time.Time, zone *time.Location) (offset time.Duration, end time.Time) {
	_, seconds := t.In(zone).Zone()
	// Past a zone's table, the end can lie behind t on the last day of a leap year.
	if _, end = t.In(zone).ZoneBounds(); end.IsZero() {
		end = t.AddDate(100, 0, 0)
	} else if !end.After(t) {
		end = t.Add(time.Hour)
	}
	return time.Duration(seconds) * time.Second, end.UTC()
}

// firstShowing is the first moment at which the zone's clocks show wall, given as UTC, or later. So
// a time that the clocks skip comes when they jump, and one that they repeat comes once.
func firstShowing(wall time.Time, zone *time.Location) time.Time {
	for t := wall.Add(-24 * time.Hour); ; {
		offset, end := period(t, zone)
		if at := wall.Add(-offset); at.Before(t) {
			return t
		} else if at.Before(end) {
			return at
		}
		t = end
	}
}

// next returns the first time that is later than after, or zero if there is none.
func (t timing) next(after time.Time) time.Time {
	switch after = after.UTC(); {
	case t.every > 0:
		return t.anchor.Add((max(after.Sub(t.anchor), 0)/t.every + 1) * t.every)
	case t.cron == nil && t.at.After(after):
		return t.at
	case t.cron == nil:
		return time.Time{}
	case t.cron.hours == allHours:
		return t.nextByElapsedTime(after)
	}
	offset, _ := period(after, t.zone)
	for wall := t.cron.next(after.Add(offset)); !wall.IsZero(); wall = t.cron.next(wall) {
		if at := firstShowing(wall, t.zone); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// nextByElapsedTime keeps a schedule of every hour going evenly through a repeated or skipped one.
func (t timing) nextByElapsedTime(after time.Time) time.Time {
	for within := after; ; {
		offset, end := period(within, t.zone)
		wall := t.cron.next(after.Add(offset))
		if wall.IsZero() {
			return wall
		} else if at := wall.Add(-offset); at.Before(end) {
			return at
		}
		within, after = end, end.Add(-time.Second)
	}
}

// missed counts the times that are later than due and not later than now.
func (t timing) missed(due, now time.Time) (n int) {
	if t.every > 0 {
		return int(max(now.Sub(due), 0) / t.every)
	}
	for at := t.next(due); !at.IsZero() && !at.After(now) && n < maxCounted; at = t.next(at) {
		n++
	}
	return n
}

package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	library "github.com/netresearch/go-cron"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/core"
)

func TestTimesAroundClockChanges(t *testing.T) {
	const ny = "America/New_York"
	for name, c := range map[string]struct {
		spec  Spec
		after string
		want  []string
	}{
		"a skipped time comes when the clocks jump": {Spec{Cron: "30 2 * * *", Zone: ny}, "2027-03-13T12:00:00Z", []string{"03-14 03:00 -04", "03-15 02:30 -04"}},
		"several skipped times come once":           {Spec{Cron: "*/20 2,3 * * *", Zone: ny}, "2027-03-13T12:00:00Z", []string{"03-14 03:00 -04", "03-14 03:20 -04"}},
		"a repeated time comes once":                {Spec{Cron: "30 1 * * *", Zone: ny}, "2027-11-06T12:00:00Z", []string{"11-07 01:30 -04", "11-08 01:30 -05"}},
		"also when asked between the two":           {Spec{Cron: "30 1 * * *", Zone: ny}, "2027-11-07T06:10:00Z", []string{"11-08 01:30 -05"}},
		"every hour goes through a repeated one":    {Spec{Cron: "@hourly", Zone: ny}, "2027-11-07T04:30:00Z", []string{"11-07 01:00 -04", "11-07 01:00 -05", "11-07 02:00 -05"}},
		"and over a skipped one":                    {Spec{Cron: "30 * * * *", Zone: ny}, "2027-03-14T06:00:00Z", []string{"03-14 01:30 -05", "03-14 03:30 -04"}},
		"a day without midnight":                    {Spec{Cron: "@daily", Zone: "America/Havana"}, "2027-03-13T12:00:00Z", []string{"03-14 01:00 -04", "03-15 00:00 -04"}},
		"a jump of half an hour":                    {Spec{Cron: "15 2 * * *", Zone: "Australia/Lord_Howe"}, "2027-10-02T00:00:00Z", []string{"10-03 02:30 +11"}},
		"an interval ignores the clocks":            {Spec{Every: "1d", Zone: ny}, "2027-03-13T14:00:00Z", []string{"03-14 10:00 -04", "03-15 10:00 -04"}},
		"once, at a skipped time":                   {Spec{At: "2027-03-14 02:30", Zone: ny}, "2027-01-01T00:00:00Z", []string{"03-14 03:00 -04", ""}},
		"once, at a repeated time":                  {Spec{At: "2027-10-31T02:30", Zone: "Europe/Oslo"}, "2027-01-01T00:00:00Z", []string{"10-31 02:30 +02"}},
		"once, after a delay":                       {Spec{At: "+1d2h30m"}, "2027-01-01T00:00:00Z", []string{"01-02 02:30 +00", ""}},
		"either day field is enough":                {Spec{Cron: "0 9 5 * 7"}, "2027-01-01T00:00:00Z", []string{"01-03 09:00 +00", "01-05 09:00 +00"}},
		"the last day of the month":                 {Spec{Cron: "0 9 L * *"}, "2028-02-01T00:00:00Z", []string{"02-29 09:00 +00"}},
		"the end of a leap year":                    {Spec{Cron: "0 * 31 12 *", Zone: ny}, "2040-12-31T12:30:00Z", []string{"12-31 08:00 -05"}},
	} {
		at, err := time.Parse(time.RFC3339, c.after)
		require.NoError(t, err)
		c.spec.Zone = cmp.Or(c.spec.Zone, "UTC")
		timing, err := parseTiming(c.spec, at)
		require.NoError(t, err, name)
		for _, want := range c.want {
			got := ""
			if at = timing.next(at); !at.IsZero() {
				got = at.In(timing.zone).Format("01-02 15:04 -07")
			}
			require.Equal(t, want, got, name)
		}
	}
}

func TestADailyScheduleFiresOnceOnEachDayOfAYear(t *testing.T) {
	zones := []string{"America/New_York", "Europe/London", "Europe/Dublin", "America/Santiago", "Africa/Casablanca", "Australia/Lord_Howe", "Asia/Kathmandu"}
	rapid.Check(t, func(t *rapid.T) {
		spec := Spec{Zone: rapid.SampledFrom(zones).Draw(t, "zone"), Cron: rapid.StringMatching(`[0-5][05] ([0-3]|22) \* \* \*`).Draw(t, "cron")}
		timing, err := parseTiming(spec, time.Time{})
		require.NoError(t, err)
		year := rapid.IntRange(2027, 2045).Draw(t, "year")
		at := time.Date(year, 1, 1, 0, 0, -1, 0, timing.zone)
		for day := 1; day <= 367; day++ {
			at = timing.next(at)
			require.Equal(t, time.Date(year, 1, day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly), at.In(timing.zone).Format(time.DateOnly))
		}
	})
}

func TestCronAgreesWithALibrary(t *testing.T) {
	parser := library.MustNewParser(library.Minute | library.Hour | library.Dom | library.Month | library.Dow | library.DomL | library.DowOrDom)
	rapid.Check(t, func(t *rapid.T) {
		field := func(low, high int, others ...string) string {
			a := rapid.IntRange(low, high).Draw(t, "a")
			b, step := rapid.IntRange(a, high).Draw(t, "b"), rapid.IntRange(2, 5).Draw(t, "step")
			return rapid.SampledFrom(append(others, "*", "*", fmt.Sprint(a), fmt.Sprint(a, "-", b), fmt.Sprint(b, ",", a),
				fmt.Sprint("*/", step), fmt.Sprint(low, "-", high, "/", step), fmt.Sprint(low+1, "/", step))).Draw(t, "field")
		}
		expression := strings.Join([]string{field(0, 59), field(0, 23), field(1, 28, "L", "31"), field(1, 12, "JAN-mar", "dec"), field(0, 7, "Mon-Fri", "sun")}, " ")
		want, err := parser.Parse(expression)
		require.NoError(t, err)
		want.(*library.SpecSchedule).Location = time.UTC
		got, err := parseCron(expression)
		require.NoError(t, err)
		at := time.Unix(rapid.Int64Range(1.8e9, 2.2e9).Draw(t, "time"), 0).UTC()
		for i := 0; i < 5 && !at.IsZero(); i++ {
			require.Equal(t, want.Next(at), got.next(at), expression)
			at = got.next(at)
		}
	})
}

func TestBadTimesAreRefusedByName(t *testing.T) {
	for spec, cause := range map[Spec]string{
		{}: "exactly one of", {At: "+1h", Every: "1h"}: "exactly one of", {At: "tomorrow"}: `"tomorrow" is not a time`,
		{Every: "0s"}: "not a duration", {Every: "-1h"}: "not a duration", {Every: "10"}: "not a duration", {Every: "999999d"}: "not a duration",
		{Every: "32767d2562047h"}: "not a duration", {Cron: "61 * * * *"}: "61", {Cron: "* * * * * *"}: "the fields are",
		{Cron: "TZ=UTC @daily"}: "goes in zone", {Cron: "*/90 * * * *"}: "minute", {Cron: "0 5-1 * * *"}: "rising", {Cron: "0 0 * * 1,"}: "day of week", {Cron: "@triggered"}: "cron", {Cron: "@daily", Zone: "Oslo"}: "IANA",
		{Cron: "@daily", Zone: "Local"}: "IANA",
	} {
		spec.Zone = cmp.Or(spec.Zone, "UTC")
		_, err := parseTiming(spec, time.Now())
		require.ErrorIs(t, err, core.ErrInvalid, spec)
		require.ErrorContains(t, err, cause)
	}
}

// The expected signature is the one in the test suites of the Standard Webhooks libraries.
func TestTheSignatureFollowsStandardWebhooks(t *testing.T) {
	key, err := signingKey("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
	require.NoError(t, err)
	require.Equal(t, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=", sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", []byte(`{"test": 2432232314}`)))
}

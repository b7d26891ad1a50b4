package stock

import "io/fs"

// A module sees no machine: it has no folder of the user's, and no time zone.

func userSkills(func(string) string) fs.FS   { return nil }
func machineZone(func(string) string) string { return "" }

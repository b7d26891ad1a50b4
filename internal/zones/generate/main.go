//go:build !wasip1

// Command generate writes zones.txt from the time zone database of the Go toolchain.
package main

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

func main() {
	archive, err := zip.OpenReader(filepath.Join(os.Getenv("GOROOT"), "lib", "time", "zoneinfo.zip"))
	check(err)
	names := map[string][]string{}
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		check(err)
		rules := describe(data)
		names[rules] = append(names[rules], f.Name)
	}
	var lines []string
	for rules, zones := range names {
		slices.Sort(zones)
		lines = append(lines, " "+strings.Join(zones, " ")+" \t"+rules+"\n")
	}
	slices.Sort(lines)
	check(os.WriteFile("zones.txt", []byte(strings.Join(lines, "")), 0o644))
}

// describe reads a TZif file of version 2 or later.
func describe(data []byte) string {
	const header = 44
	zone, err := time.LoadLocationFromTZData("", data)
	check(err)
	count := func(i int) int { return int(binary.BigEndian.Uint32(data[20+4*i:])) }
	data = data[header+count(0)+count(1)+8*count(2)+5*count(3)+6*count(4)+count(5):]
	footer := strings.Split(string(data), "\n")
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	_, offset := start.In(zone).Zone()
	text := fmt.Sprintf("%s\t%d", footer[len(footer)-2], offset)
	for i := range count(3) {
		if at := time.Unix(int64(binary.BigEndian.Uint64(data[header+8*i:])), 0); at.After(start) {
			_, offset := at.In(zone).Zone()
			text += fmt.Sprintf("\t%d\t%d", at.Unix(), offset)
		}
	}
	return text
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

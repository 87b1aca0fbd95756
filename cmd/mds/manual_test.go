package main

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/terracefs/terrace/internal/manual"
)

// unrun has the commands of the manual that are only parsed here, and why.
var unrun = map[string]string{
	"mds demo":                            "the demo has a test of its own",
	"mds serve":                           "it never ends, and takes port 2049; TestScripts and TestReadme run it",
	"mds serve --group east":              "it needs PostgreSQL; TestFailover runs it",
	"mds handover --group east --to mds5": "it needs PostgreSQL and a standby; TestFailover runs it",
	"mds doctor":                          "it examines this machine's exports and mounts; TestReadme runs it",
	"mds bench /nvme --load small,checkpoint --json": "it writes gigabytes",
	"mds bench /mnt/ai": "it writes gigabytes",
	"mds bench terrace:/ai --load unet3d --dataset-size 200GiB": "it writes gigabytes",
}

// TestManualCommands runs the commands of each block in turn, on a model of its own. All must succeed,
// and print each line that the block shows, but for its figures.
func TestManualCommands(t *testing.T) {
	for _, variable := range bucketKeys {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	var blocks sync.WaitGroup // they mostly wait, so more run at once than t.Parallel would allow
	defer blocks.Wait()
	unused := maps.Clone(unrun)
	for _, page := range manual.Pages(t) {
		for i, block := range page.Blocks {
			var commands []manual.Command
			for _, c := range block.Commands("mds") {
				if err := c.Parse(rootCommand()); err != nil {
					t.Errorf("%s: %s: %v", page.Path, c, err)
				} else if delete(unused, c.String()); unrun[c.String()] == "" {
					commands = append(commands, c)
				}
			}
			if len(commands) > 0 {
				name := fmt.Sprint(path.Base(page.Path), "-", i+1)
				blocks.Go(func() { t.Run(name, func(t *testing.T) { follow(t, commands) }) })
			}
		}
	}
	for command := range unused {
		t.Errorf("the manual no longer has %q", command)
	}
}

func follow(t *testing.T, commands []manual.Command) {
	m := newModel(t)
	for _, c := range commands {
		for start, prepare := range scenes {
			if strings.HasPrefix(c.String(), start) {
				prepare(m)
			}
		}
		out := m.mds(c.Words[1:]...)
		lines := strings.Split(out, "\n")
		for _, shown := range c.Output {
			if !slices.ContainsFunc(lines, func(line string) bool { return shape(line) == shape(shown) }) {
				t.Errorf("%s prints no line like\n%s\nbut:\n%s", c, shown, out)
			}
		}
	}
}

// varying is a time, a size, a number, an id or a checksum, or a user at a host.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+(Z|[+-][\d:]{5})|\b\d[\d.]* ([KMGT]i)?B\b|\b[0-9a-f]{12,}\b|objects/\w+|\b\d[\d,T]*|\S+@\S+`)

func shape(line string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(line), " "), "#")
}

func TestManualNamesRealCommands(t *testing.T) {
	root := rootCommand()
	for _, page := range manual.Pages(t) {
		for _, span := range page.Spans() {
			if err := manual.CheckUsage(root, span); err != nil {
				t.Errorf("%s: `%s`: %v", page.Path, span, err)
			}
		}
	}
}

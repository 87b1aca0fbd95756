package plan

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// TestStories runs testdata/*.txt. Each line is a comment or a command:
//
//	volume NAME TIER [host=H] [nines=N] [available=N] [speed=BYTES] [LABEL=V]    the host defaults to the name
//	set NAME up|down|gone|full|tight|paused|draining tight leaves only the reserve free
//	share [volumes=A,B] [nvme=BYTES]                 what the file's share allows
//	evict from=A [demote=yes] on=A,B ...             the rest is as for plan
//	objectives [YAML LIST]                           replaces them all
//	plan [on=A,B] [incoming=C] [reading=A] [writer=H] [readers=H,I] [waiting=OBJECTIVE]
//	place [writer=H] [avoid=A,B]
//	stage SELECTOR [every=yes]                       until the next objectives
//	review
//
// The indented lines below plan, evict, place and review are their expected output.
func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			data, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s, lines := story{t: t}, strings.Split(string(data), "\n")
			for i := 0; i < len(lines); i++ {
				at := i
				var want []string
				for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], "  "); i++ {
					want = append(want, strings.TrimSpace(lines[i+1]))
				}
				if got := s.run(lines[at]); !slices.Equal(got, want) {
					t.Errorf("%s:%d: %s\ngot:\n%s\nwant:\n%s", file, at+1, lines[at], strings.Join(got, "\n"), strings.Join(want, "\n"))
				}
			}
		})
	}
}

type story struct {
	t       *testing.T
	volumes []Volume // a volume's id is its index
	set     *objectives.Set
	objs    []*objectives.Objective
	share   *Share
}

func (s *story) run(line string) []string {
	words := strings.Fields(line)
	if len(words) == 0 || words[0] == "#" {
		return nil
	}
	args := map[string]string{}
	for _, word := range words {
		if key, value, ok := strings.Cut(word, "="); ok {
			args[key] = value
		}
	}
	switch words[0] {
	case "volume":
		s.addVolume(words[1], tiers.Tier(words[2]), args)
	case "set":
		s.change(&s.volumes[s.ids(words[1])[0]], words[2])
	case "objectives":
		s.set = parseSet(s.t, strings.TrimPrefix(line, "objectives"))
		s.objs = s.set.Match("/share/file")
	case "stage":
		on, _ := objectives.ParseSelector(words[1])
		s.objs = append(s.objs, objectives.Staging("job", "/share", on, args["every"] != ""))
	case "review":
		return Review(s.set, s.volumes)
	case "share":
		s.setShare(args)
	case "plan", "evict":
		f := File{ID: 1, Size: 1 << 20, Writer: args["writer"], Copies: s.ids(args["on"]), Incoming: s.ids(args["incoming"])}
		f.Reading, f.Readers = s.ids(args["reading"]), strings.Split(args["readers"], ",")
		if f.Share = s.share; words[0] == "evict" {
			return s.evict(f, args)
		}
		waiting := filter(s.objs, func(o *objectives.Objective) bool { return o.Name == args["waiting"] })
		return s.describe(NewCluster(s.volumes).PlanWaiting(f, s.objs, waiting))
	case "place":
		id, err := NewCluster(s.volumes).Place(s.objs, File{Writer: args["writer"], Share: s.share}, 1, s.ids(args["avoid"])...)
		if err != nil {
			return []string{"error: " + err.Error()}
		}
		return []string{s.volumes[id].Name}
	default:
		s.t.Fatalf("unknown command: %s", line)
	}
	return nil
}

func (s *story) setShare(args map[string]string) {
	var volumes []objectives.Selector
	for name := range strings.FieldsFuncSeq(args["volumes"], func(r rune) bool { return r == ',' }) {
		selector, _ := objectives.ParseSelector(name)
		volumes = append(volumes, selector)
	}
	left := map[tiers.Tier]int64{}
	if bytes, err := strconv.ParseInt(args["nvme"], 10, 64); err == nil {
		left[tiers.NVMe] = bytes
	}
	s.share = NewShare(volumes, left)
}

func (s *story) evict(f File, args map[string]string) []string {
	switch e := NewCluster(s.volumes).Evict(f, s.objs, s.ids(args["from"])[0], args["demote"] != ""); {
	case e.Drop:
		return []string{"goes"}
	case e.Awaits:
		return []string{"goes once its copy is made"}
	case e.Possible():
		return []string{"goes after" + strings.TrimSuffix(" "+s.describe(Plan{Add: e.Add})[0], " []")}
	}
	return []string{"stays"}
}

type failer interface {
	Fatalf(format string, args ...any)
}

func parseObjectives(t failer, list string) []*objectives.Objective {
	return parseSet(t, list).Match("/share/file")
}

func parseSet(t failer, list string) *objectives.Set {
	set, err := objectives.Parse("objectives.yaml", []byte("objectives: "+list))
	if err != nil {
		t.Fatalf("%s: %v", list, err)
	}
	return set
}

func (s *story) addVolume(name string, tier tiers.Tier, args map[string]string) {
	v := Volume{ID: uint32(len(s.volumes)), Name: name, Tier: tier, Labels: args}
	if tier != tiers.S3 {
		v.Host, v.Writable, v.Free, v.Total = name, true, 1<<40, 1<<40
	}
	if host := args["host"]; host != "" {
		v.Host = host
	}
	v.Durability, _ = strconv.ParseFloat(args["nines"], 64)
	v.Availability, _ = strconv.ParseFloat(args["available"], 64)
	v.ReadSpeed, _ = strconv.ParseInt(args["speed"], 10, 64)
	s.volumes = append(s.volumes, v)
}

func (s *story) change(v *Volume, how string) {
	switch how {
	case "up":
		v.State, v.Free, v.Paused, v.Draining = Up, v.Total, false, false
	case "paused":
		v.Paused = true
	case "draining":
		v.Draining = true
	case "down":
		v.State = Down
	case "gone":
		v.State = Gone
	case "full":
		v.Free = 0
	case "tight":
		v.Free = maxReserve
	default:
		s.t.Fatalf("unknown state %q", how)
	}
}

func (s *story) ids(names string) (ids []uint32) {
	for name := range strings.FieldsFuncSeq(names, func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(s.volumes, func(v Volume) bool { return v.Name == name })
		if i < 0 {
			s.t.Fatalf("unknown volume %q", name)
		}
		ids = append(ids, uint32(i))
	}
	return ids
}

func (s *story) describe(p Plan) []string {
	var words []string
	for _, id := range p.Add {
		words = append(words, "+"+s.volumes[id].Name)
		if source, ok := p.From[id]; ok {
			words[len(words)-1] += "<" + s.volumes[source].Name
		}
	}
	for _, id := range p.Drop {
		words = append(words, "-"+s.volumes[id].Name)
	}
	var flags []string
	for name, set := range map[string]bool{"aligned": p.Aligned, "protected": p.Protected, "safe": p.Safe} {
		if set {
			flags = append(flags, name)
		}
	}
	slices.Sort(flags)
	return append([]string{strings.Join(append(words, fmt.Sprint(flags)), " ")}, p.Blocked...)
}

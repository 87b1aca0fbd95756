package adopt

import (
	"encoding/json"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/schedule"
)

// settings are what an admin has asked of an adoption. They are stored as JSON.
type settings struct {
	Exclude  []string `json:"exclude,omitempty"`
	Rate     int64    `json:"rate,omitempty"`
	Schedule string   `json:"schedule,omitempty"`
	// UID, GID and Mode are those of S3 objects.
	UID  uint32 `json:"uid,omitempty"`
	GID  uint32 `json:"gid,omitempty"`
	Mode uint32 `json:"mode"`
}

func decodeSettings(text string) settings {
	s := settings{Mode: 0o600}
	_ = json.Unmarshal([]byte(text), &s) // there are none at first
	return s
}

func (s settings) encode() string {
	text, _ := json.Marshal(s) // it has only numbers and strings
	return string(text)
}

// with returns the settings as a request changes them.
func (s settings) with(req report.AdoptRequest) (_ settings, err error) {
	if req.Exclude != nil {
		s.Exclude = slices.DeleteFunc(slices.Clone(*req.Exclude), func(glob string) bool { return glob == "" })
	}
	for _, glob := range s.Exclude {
		if bare := strings.Trim(glob, "/"); !doublestar.ValidatePattern(glob) || bare == "." || !fs.ValidPath(bare) {
			return s, report.BadInput("cannot exclude %q; write a glob for a name (*.tmp) or for a path in the source (/home/*/cache)", glob)
		}
	}
	if req.Rate != nil {
		if s.Rate = *req.Rate; s.Rate < 0 {
			return s, report.BadInput("the rate is %d; give entries a second, or 0 for no limit", s.Rate)
		}
	}
	if req.Schedule != nil {
		if s.Schedule = *req.Schedule; s.Schedule != "" {
			if _, err := schedule.Parse(s.Schedule); err != nil {
				return s, report.InputError{Err: err}
			}
		}
	}
	return s.withOwner(req)
}

func (s settings) withOwner(req report.AdoptRequest) (settings, error) {
	if req.Owner != nil {
		user, group, _ := strings.Cut(*req.Owner, ":")
		uid, badUser := strconv.ParseUint(user, 10, 32)
		gid, badGroup := strconv.ParseUint(group, 10, 32)
		if badUser != nil || badGroup != nil {
			return s, report.BadInput("%q is not an owner; write UID:GID, as in 1200:1200", *req.Owner)
		}
		s.UID, s.GID = uint32(uid), uint32(gid)
	}
	if req.Mode != nil {
		mode, err := strconv.ParseUint(*req.Mode, 8, 9)
		if err != nil {
			return s, report.BadInput("%q is not a mode; write it in octal, up to 777", *req.Mode)
		}
		s.Mode = uint32(mode)
	}
	return s, nil
}

// excludes reports whether a glob matches an entry itself.
func (s *settings) excludes(path string) bool {
	if len(s.Exclude) == 0 {
		return false
	}
	path = strings.TrimSuffix(path, "/")
	name := path[strings.LastIndexByte(path, '/')+1:]
	return slices.ContainsFunc(s.Exclude, func(glob string) bool {
		if glob = strings.TrimRight(glob, "/"); !strings.Contains(glob, "/") {
			return doublestar.MatchUnvalidated(glob, name)
		}
		return doublestar.MatchUnvalidated(strings.TrimLeft(glob, "/"), path)
	})
}

// covers reports whether a glob matches a folder, or one above it.
func (s *settings) covers(path string) bool {
	for ; path != ""; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		if s.excludes(path) {
			return true
		}
	}
	return false
}

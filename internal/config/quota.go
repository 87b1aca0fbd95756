package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/yamlfile"
)

func (s *Share) readQuota(n *yamlfile.Node) {
	s.Quota = make(map[tiers.Tier]int64)
	keys := yamlfile.Keys{"files": yamlfile.Into(&s.MaxFiles, parseCount)}
	for _, tier := range tierNames {
		keys[tier] = func(n *yamlfile.Node) { s.Quota[tiers.Tier(tier)], _ = yamlfile.As(n, parseCapacity) }
	}
	before := n.Mistakes()
	n.FoldKeys()
	if n.Fields(keys); n.Mistakes() == before && len(s.Quota) == 0 && s.MaxFiles == 0 {
		n.Failf("is empty; write one such as {nvme: 10TiB, files: 50M}")
	}
}

var countPattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([kmg]?)$`)

func parseCount(text string) (int64, error) {
	if m := countPattern.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(text, "_", ""))); m != nil {
		count, _ := strconv.ParseFloat(m[1], 64) // one that is too large fails below
		count *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9}[m[2]]
		if whole := math.Round(count); whole >= 1 && whole < 1<<52 && math.Abs(count-whole) < 1e-3 {
			return int64(whole), nil
		}
	}
	return 0, fmt.Errorf("%q is not a number of files; write one such as 200000, 500k or 50M", text)
}

// confinement is one selector of a share's volumes, which is checked once the volumes are known.
type confinement struct {
	at       *yamlfile.Node
	selector objectives.Selector
}

func (p *parser) shareVolumes(n *yamlfile.Node) (all []objectives.Selector) {
	for _, item := range n.Some() {
		switch s, ok := yamlfile.As(item, objectives.ParseSelector); {
		case !ok:
		case s.IsWriter() || s.IsReaders():
			item.Failf("%s is only for objectives; name volumes, tiers, labels or hosts", s)
		default:
			all, p.confinements = append(all, s), append(p.confinements, confinement{item, s})
		}
	}
	return all
}

func (p *parser) checkConfinements() {
	if p.volumes.incomplete || len(p.config.Volumes) == 0 {
		return
	}
	var volumes []objectives.Volume
	var names []string
	for _, v := range p.config.Volumes {
		volumes = append(volumes, objectives.Volume{Name: v.Name, Tier: string(v.Tier), Host: v.Host, Labels: v.Labels})
		names = append(names, v.Name)
	}
	for _, c := range p.confinements {
		if len(c.selector.Select(volumes)) == 0 {
			c.at.Failf("%q selects no volume of this file; %s", c.selector, yamlfile.Suggest(c.selector.String(), names))
		}
	}
}

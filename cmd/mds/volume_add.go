package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/report"
)

// volumeKeys are the keys of a volume in the configuration that take one value.
var volumeKeys = map[string]string{
	"name": "its `name` (default: from the URL)", "tier": "its `tier`: nvme, nas or s3", "host": "the `machine` that it fails with",
	"capacity": "the most to keep there, as a `size`", "high_water": "the `percentage` above which files make room",
	"bandwidth": "the movers' highest `rate`, such as 2GB/s", "read_speed": "its read `rate`",
	"durability": "its durability in `nines`", "availability": "its availability in `nines`",
	"endpoint": "the S3 service's `URL`", "region": "the S3 `region`",
}

func (a *app) addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add URL", Short: "Add volumes, without a restart", Args: cobra.ExactArgs(1),
		Long:    "Add volumes, as an item of volumes in the configuration would. It exits 1 if they are added but not all up.",
		Example: "  mds volume add 'nfs://gpu[65-72]/nvme' --tier nvme --label rack=c",
	}
	item := volumeFlags(cmd.Flags())
	cmd.RunE = a.changing(func(c *api.Client, ctx context.Context, url string) (report.Change, error) {
		text, err := item(url)
		if err != nil {
			return report.Change{}, err
		}
		return c.AddVolumes(ctx, text)
	}, "added", "")
	return cmd
}

// volumeFlags adds the flags that describe a volume, but for some keys. The function makes of them an item
// of the configuration's volumes.
func volumeFlags(flags *pflag.FlagSet, without ...string) func(url string) (json.RawMessage, error) {
	for key, usage := range volumeKeys {
		if !slices.Contains(without, key) {
			flags.String(strings.ReplaceAll(key, "_", "-"), "", usage)
		}
	}
	labels := flags.StringArray("label", nil, "a label, as `key=value`; may be repeated")
	addresses := flags.StringArray("address", nil, "an `IP` address of the server; may be repeated")
	aliases := flags.StringArray("alias", nil, "another `name`, address or network of its host; may be repeated")
	instance := flags.Bool("instance-credentials", false, "ask the cloud's metadata service for S3 credentials")
	return func(url string) (json.RawMessage, error) {
		item := map[string]any{"url": url}
		for key := range volumeKeys {
			if flag := flags.Lookup(strings.ReplaceAll(key, "_", "-")); flag != nil && flag.Changed {
				item[key] = flag.Value.String()
			}
		}
		for key, list := range map[string][]string{"addresses": *addresses, "aliases": *aliases} {
			if len(list) > 0 {
				item[key] = list
			}
		}
		if *instance {
			item["instance_credentials"] = true
		}
		return withLabels(item, *labels)
	}
}

func withLabels(item map[string]any, labels []string) (json.RawMessage, error) {
	byKey := make(map[string]string)
	for _, label := range labels {
		key, value, ok := strings.Cut(label, "=")
		if _, repeated := byKey[key]; !ok || repeated {
			return nil, report.BadInput("--label %q: write each key once, with its value, as in rack=a", label)
		}
		byKey[key], item["labels"] = value, byKey
	}
	return json.Marshal(item)
}

// Package config reads terrace.yaml. Loading checks everything that can be checked without touching
// a volume or the network, and creates nothing.
package config

import (
	"cmp"
	_ "embed" // for the default and the samples
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/yamlfile"
)

// Config is a valid configuration, with its defaults filled in and its paths absolute.
type Config struct {
	// File is where it was read from, and empty for the embedded default.
	File string
	// Data is the folder of the metadata and tokens.
	Data string
	// Store is the PostgreSQL that holds the metadata instead, or empty.
	Store    StoreURL
	Failover Failover
	// Objectives is the objectives file, or empty.
	Objectives string

	NFS    NFS
	NFS3   NFS3
	API    API
	S3     S3
	Mover  Mover
	Backup Backup
	Scrub  Scrub

	// RepairAfter is how long a volume may be unreachable before its copies are made elsewhere.
	RepairAfter time.Duration
	// DeleteAfter is how long unneeded backing objects are kept. It may be zero.
	DeleteAfter time.Duration

	// Groups is empty if one mds serves all the shares.
	Groups []Group
	// Shares are all of them, or after ForGroup that group's. Foreign are then the others.
	Shares, Foreign []Share
	Volumes         []tiers.Spec

	// group and top are set by ForGroup. top is the data folder as the file gives it.
	group, top string
}

// NFS configures the NFSv4 server.
type NFS struct {
	Listen string
	// Addresses are those at which clients may trunk their sessions.
	Addresses []netip.Addr
	// Lease is a whole number of seconds.
	Lease time.Duration
	// OwnerIDs are the uids and gids reserved for backing files, which fencing cycles through.
	OwnerIDs IDRange
	// DelegateTimes lets a file's writer keep its times for as long as it has a delegation.
	DelegateTimes bool
}

// NFS3 configures the NFSv3 gateway, which is off if Listen is empty.
type NFS3 struct{ Listen string }

// IDRange runs from First to Last, both included.
type IDRange struct{ First, Last uint32 }

// API configures the REST server.
type API struct {
	Listen string
	TLS
	// CAFile holds the authorities that commands and other servers believe, in place of the system's.
	CAFile string
}

// Mover configures the mover inside the mds.
type Mover struct {
	Enabled bool
	// Jobs is how many copies it runs at once.
	Jobs int
}

// Backup says where and when the metadata is backed up. Both fields are set, or neither.
type Backup struct {
	// To is a volume's name.
	To       string
	Schedule *schedule.Schedule
}

// Scrub says when checksums are verified. Schedule is nil for never.
type Scrub struct{ Schedule *schedule.Schedule }

// Share is a top-level folder that clients mount.
type Share struct {
	Name string
	// Group serves it. It may be empty for MainGroup, except after ForGroup where there are groups.
	Group string
	// Clients are the networks that may mount it. It is never empty.
	Clients []netip.Prefix
	// RootSquash is nil for the default: squash root, except from loopback.
	RootSquash *bool
	ReadOnly   bool
	// Secure believes only privileged ports about who the user is.
	Secure bool
	// Quota caps the bytes of its copies in each tier, and MaxFiles its files and folders unless it is zero.
	Quota    map[tiers.Tier]int64
	MaxFiles int64
	// Volumes, unless it is empty, selects the only ones that may hold its data.
	Volumes []objectives.Selector
}

var (
	//go:embed default.yaml
	defaultYAML []byte
	//go:embed samples/terrace.yaml
	sampleConfig []byte
	//go:embed samples/objectives.yaml
	sampleObjectives []byte
)

// Sample is a commented file for a new installation.
type Sample struct {
	Name string
	Data []byte
}

// Samples returns terrace.yaml and objectives.yaml. Saved in one folder, they run as they are on one
// machine without root.
func Samples() []Sample {
	return []Sample{{"terrace.yaml", slices.Clone(sampleConfig)}, {"objectives.yaml", slices.Clone(sampleObjectives)}}
}

// Load reads the file at path, or the embedded default if path is empty. The error for a bad file
// lists every mistake, one a line.
func Load(path string) (*Config, error) {
	if path == "" {
		dir, err := stateDir()
		if err != nil {
			return nil, err
		}
		return parse("the default configuration", dir, defaultYAML)
	}
	file, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("find the configuration: %w", err)
	}
	data, err := yamlfile.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	c, err := parse(path, filepath.Dir(file), data)
	if err != nil {
		return nil, err
	}
	c.File = file
	return c, nil
}

// stateDir follows the XDG Base Directory Specification, which has a relative path ignored.
func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "terrace"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no folder for Terrace's state (%w); set XDG_STATE_HOME, or data in a configuration file", err)
	}
	return filepath.Abs(filepath.Join(home, ".local", "state", "terrace"))
}

// TokenPath returns the file that holds the admin's token, in the folder that all groups have in common.
func (c *Config) TokenPath() string { return filepath.Join(cmp.Or(c.top, c.Data), "admin.token") }

// APIURL returns where a command on this machine finds the API.
func (c *Config) APIURL() string {
	address := c.API.Listen
	if g, found := c.Group(c.GroupName()); found {
		address = g.API.String() // its owner may be another machine
	}
	if host, port, err := net.SplitHostPort(address); err == nil && isWildcard(host) {
		// Go listens on both families for either wildcard, and IPv4 loopback is always there.
		address = net.JoinHostPort("127.0.0.1", port)
	}
	return (&url.URL{Scheme: c.API.Scheme(), Host: address}).String()
}

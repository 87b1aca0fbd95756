// Package shards turns a folder of small files into WebDataset-style tar shards with an index.
// docs/datasets.md describes what it writes.
package shards

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/terracefs/terrace/internal/report"
)

// maxParallel bounds Options.Parallel, and so the memory that holds files' bytes.
const maxParallel = 256

// Options say how to pack.
type Options struct {
	ShardSize   int64 // no shard is larger, unless it holds one sample alone
	Shuffle     bool  // order the samples by Seed, and not by key
	Seed        uint64
	Parallel    int                     // files read at once
	SkipSpecial bool                    // leave out what is neither a file, a link to one nor a folder
	Progress    func(done, total int64) // in files; may be nil
}

// Result says what was packed.
type Result struct {
	Shards  int      `json:"shards"`
	Samples int      `json:"samples"`
	Files   int      `json:"files"`
	Bytes   int64    `json:"bytes"`   // of the files, without tar's headers
	Unkeyed int      `json:"unkeyed"` // files not named KEY.EXTENSION, as WebDataset needs
	Skipped []string `json:"skipped"`
}

// Pack packs all files under dir into out, a new or empty folder. If it fails, it removes what it wrote.
func Pack(ctx context.Context, dir, out string, opts Options) (Result, error) {
	if opts.ShardSize < 1 {
		return Result{}, report.BadInput("the size of a shard must be above 0")
	}
	if opts.Parallel < 1 || opts.Parallel > maxParallel {
		return Result{}, report.BadInput("--parallel must be from 1 to %d, not %d", maxParallel, opts.Parallel)
	}
	dir, err := checkFolders(dir, out)
	if err != nil {
		return Result{}, err
	}
	found, err := list(ctx, dir, opts)
	if err != nil {
		return Result{}, err
	}
	samples := group(found.files)
	if opts.Shuffle {
		rand.New(rand.NewPCG(opts.Seed, 0)).Shuffle(len(samples), func(i, j int) { samples[i], samples[j] = samples[j], samples[i] })
	}
	p := &packer{dir: dir, opts: opts, samples: samples, total: len(found.files), out: output{dir: out}}
	if err := p.run(ctx); err != nil {
		return Result{}, errors.Join(err, p.out.discard())
	}
	result := Result{Shards: p.shards, Samples: len(samples), Files: len(found.files), Skipped: found.skipped}
	for _, f := range found.files {
		result.Bytes += f.size
		if !f.keyed() {
			result.Unkeyed++
		}
	}
	return result, nil
}

// ShardName is the name of the shard with this number. The first is 0.
func ShardName(n int) string { return fmt.Sprintf("shard-%06d.tar", n) }

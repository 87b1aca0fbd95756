package namespace

// Usage counts what a share holds, in all or on one volume.
type Usage struct {
	// Files counts inodes for a share, and copies for a volume.
	Files int64
	Bytes int64
	// AtRisk is the part of a share's Bytes that is not known to be safe.
	AtRisk int64
	// Due counts a share's files and folders that wait for evaluation or for moves.
	Due int64
	// Garbage is the bytes on a volume that wait for deletion. They are not part of Bytes.
	Garbage int64
	// Slack is what the packs on a volume hold besides Bytes: headers, padding and dead members.
	Slack int64
}

// Plus returns the sum of two counts.
func (u Usage) Plus(o Usage) Usage {
	return Usage{u.Files + o.Files, u.Bytes + o.Bytes, u.AtRisk + o.AtRisk, u.Due + o.Due, u.Garbage + o.Garbage, u.Slack + o.Slack}
}

func (u Usage) minus(o Usage) Usage {
	return u.Plus(Usage{-o.Files, -o.Bytes, -o.AtRisk, -o.Due, -o.Garbage, -o.Slack})
}

// usage is what one file adds to its share's counts.
func (ino *Inode) usage() (u Usage) {
	if ino.Type != 0 {
		u.Files = 1
	}
	if !ino.Due.IsZero() {
		u.Due = 1
	}
	if ino.Type == Regular {
		u.Bytes = ino.Size
		if !ino.Safe {
			u.AtRisk = ino.Size
		}
	}
	return u
}

// Usage returns the share's counts on a volume, or with zero its totals.
func (v *View) Usage(volume VolumeID) Usage {
	d := decoder{buf: v.r.Get(tUsage, shareKey(v.share).volume(volume))}
	return Usage{Files: d.int(), Bytes: d.int(), AtRisk: d.int(), Due: d.int(), Garbage: d.int(), Slack: d.int()}
}

func (tx *Tx) count(volume VolumeID, delta Usage) {
	if delta == (Usage{}) {
		return
	}
	u := tx.Usage(volume).Plus(delta)
	e := make(encoder, 0, 32)
	for _, n := range [...]int64{u.Files, u.Bytes, u.AtRisk, u.Due, u.Garbage, u.Slack} {
		e.int(n)
	}
	tx.w.Put(tUsage, shareKey(tx.share).volume(volume), e)
}

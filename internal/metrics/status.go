package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/terracefs/terrace/internal/report"
)

func ofMDS(s report.Status) samples {
	var backedUp int64
	if s.LastBackup != nil {
		backedUp = s.LastBackup.Taken.Unix()
	}
	all := samples{
		single("files", "Files and folders in all shares.", s.Files),
		single("stored_bytes", "The size of all files, each counted once.", s.Bytes),
		single("at_risk_bytes", "Bytes that are not yet safe.", s.BytesAtRisk),
		single("last_backup_timestamp_seconds", "When the metadata was last backed up, or 0.", backedUp),
		single("warnings", "Warnings in the status.", len(s.Warnings)),
		single("backlog_files", "Files and folders that wait for evaluation or moves.", s.Backlog.Files),
		single("blocked_files", "Files whose objectives cannot be met until something changes.", s.Backlog.Blocked),
		single("scheduled_files", "Files that wait for a schedule.", s.Backlog.Scheduled),
		single("overdue_files", "Files that have failed an objective for longer than its within.", s.Backlog.Overdue),
		single("queued_jobs", "Copies that wait for a mover.", s.Backlog.Queued),
		single("running_jobs", "Copies that movers are making.", s.Backlog.Running),
		single("movers", "Movers that the mds has lately heard from.", len(s.Movers)),
		single("nfs_clients", "NFS clients.", s.Clients),
		single("nfs_grace", "1 while clients reclaim their state after a restart.", oneIf(s.Grace)),
		single("mds_read_bytes_total", "Bytes that clients read through the mds.", s.BytesRead),
		single("mds_written_bytes_total", "Bytes that clients wrote through the mds.", s.BytesWritten),
	}
	if s.OldestAtRisk != nil {
		all = append(all, single("oldest_at_risk_timestamp_seconds", "Since when a file has been at risk.", s.OldestAtRisk.Since.Unix()))
	}
	for _, v := range s.Volumes {
		all = append(all, ofVolume(v)...)
	}
	for _, h := range s.Hosts {
		all = append(all, hostUp.of(oneIf(h.State == report.Up), h.Name))
	}
	return all
}

func volumeFamily(name, help string) family {
	return newFamily("volume_"+name, help, "volume", "tier", "host")
}

var (
	hostUp = newFamily("host_up", "1 if any of the host's volumes is up.", "host")

	volumeUp       = volumeFamily("up", "1 if the volume answers.")
	volumeLost     = volumeFamily("lost", "1 if the volume has been declared lost.")
	volumePaused   = volumeFamily("paused", "1 if the volume is paused.")
	volumeDraining = volumeFamily("draining", "1 if the volume is being emptied.")
	volumeCopies   = volumeFamily("copies", "Copies on the volume.")
	volumeUsed     = volumeFamily("used_bytes", "The size of the copies on the volume.")
	volumeGarbage  = volumeFamily("garbage_bytes", "Bytes that wait for deletion.")
	volumeSize     = volumeFamily("size_bytes", "The size of a volume that has a limit.")
	volumeFree     = volumeFamily("free_bytes", "What is left of the size of a volume that has a limit.")
)

func ofVolume(v report.Volume) samples {
	of := func(f family, value int64) prometheus.Metric { return f.of(value, v.Name, v.Tier, v.Host) }
	all := samples{
		of(volumeUp, oneIf(v.State == report.Up)), of(volumeLost, oneIf(v.State == report.Lost)),
		of(volumePaused, oneIf(!v.PausedUntil.IsZero())), of(volumeDraining, oneIf(v.Draining)),
		of(volumeCopies, v.Copies), of(volumeUsed, v.Bytes), of(volumeGarbage, v.Garbage),
	}
	if v.Total > 0 {
		all = append(all, of(volumeSize, v.Total), of(volumeFree, v.Free))
	}
	return all
}

func ofMover(s report.MoverStatus) samples {
	return samples{
		single("mover_running_jobs", "Copies that the mover is making.", s.Running),
		single("mover_done_jobs_total", "Copies that were committed.", s.Done),
		single("mover_failed_jobs_total", "Copies that failed or were refused.", s.Failed),
		single("mover_moved_bytes_total", "The size of the copies that were committed.", s.BytesMoved),
		single("mover_local_volumes", "Volumes in the mover's own file system.", len(s.LocalVolumes)),
		single("mover_connected", "1 if the mds answers, and accepts the mover's token.", oneIf(s.Error == "")),
	}
}

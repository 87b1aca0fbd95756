package demo

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

// victim is the index of the host that is lost.
const victim = 1

var runPath = path.Join("/", share, run)

func (d *Demo) begin(ctx context.Context) error {
	d.out.print("Terrace on this machine: a real server, movers and clients, with folders for disks.\n")
	d.out.heading("A cluster starts")
	if err := d.start(ctx); err != nil {
		return err
	}
	dashboard, err := d.dashboard()
	if err != nil {
		return err
	}
	d.summary.Config, d.summary.Dashboard = d.config.File, dashboard
	status, err := d.admin.Status(ctx)
	if err != nil {
		return err
	}
	inForce, err := d.mds.Objectives()
	if err != nil {
		return err
	}
	rows := [][]string{{"volume", "tier", "state", "folder"}}
	for _, v := range status.Volumes {
		rows = append(rows, []string{v.Name, v.Tier, v.State, v.URL})
	}
	d.out.say("The mds serves NFS on %s, and %d hosts each run a mover.\n", d.mds.NFSAddr, len(status.Movers))
	d.out.table(rows)
	d.out.say("\nThe admin has asked for this:\n")
	d.out.say("%s", indent+strings.ReplaceAll(strings.TrimSpace(inForce.Text), "\n", "\n"+indent))
	return nil
}

func (d *Demo) train(ctx context.Context) error {
	d.out.heading("A job writes checkpoints, and movers protect them")
	d.out.say("Each host writes one shard, and the job goes on. The copies are made behind it.\n")
	for range 2 {
		if err := d.protectedCheckpoint(ctx); err != nil {
			return err
		}
	}
	status, err := d.admin.Status(ctx)
	if err != nil {
		return err
	}
	d.out.say("\nOf those %s, %s passed through the mds. Now they are here:\n", report.Size(status.Bytes), report.Size(status.BytesWritten))
	return d.showCopies(ctx)
}

// protectedCheckpoint writes one, and waits until it is safe.
func (d *Demo) protectedCheckpoint(ctx context.Context) error {
	began := time.Now()
	c, err := d.checkpoint()
	if err != nil {
		return err
	}
	took, written := since(began), time.Now()
	where, err := d.admin.Where(ctx, c.path())
	if err != nil {
		return err
	}
	if err := d.wait(ctx, c.path(), true); err != nil {
		return err
	}
	d.out.say("%s%s   %s written in %s, and safe %s later", indent, c.name, report.Size(where.Size), took, since(written))
	d.summary.Checkpoints = append(d.summary.Checkpoints, c.path())
	return nil
}

func (d *Demo) tier(ctx context.Context) error {
	d.out.heading("A third arrives, and the oldest leaves NVMe")
	if err := d.protectedCheckpoint(ctx); err != nil {
		return err
	}
	if err := d.wait(ctx, runPath, false); err != nil {
		return err
	}
	d.out.say("\nEvery file meets its objectives again, and has the path that it had:\n")
	return d.showCopies(ctx)
}

func (d *Demo) loseHost(ctx context.Context) error {
	h := d.hosts[victim]
	d.out.heading("%s is destroyed", h.name)
	if err := h.destroy(); err != nil {
		return err
	}
	destroyed := time.Now()
	d.summary.LostHost = h.name
	d.out.say("Its mover has stopped, and %s has been deleted.", h.disk)
	err := d.until(ctx, h.name+" to be missed", func(s report.Status) bool {
		return slices.ContainsFunc(s.Volumes, func(v report.Volume) bool { return v.Name == h.name && v.State == report.Down })
	})
	if err != nil {
		return err
	}
	d.out.say("The mds saw that it was down %s later.\n", since(destroyed))
	return d.showCopies(ctx)
}

// resume reads the newest checkpoint as a job would that goes on without the lost host.
func (d *Demo) resume(ctx context.Context) error {
	c := d.checkpoints[len(d.checkpoints)-1]
	d.out.heading("The job reads %s back on the other hosts", c.name)
	rows := [][]string{{"shard", "read by", "copies left", "SHA-256"}}
	for rank, reader := range d.hosts {
		if rank == victim {
			reader = d.hosts[0]
		}
		where, err := d.admin.Where(ctx, path.Join(c.path(), shardName(rank)))
		if err != nil {
			return err
		}
		size, err := c.verify(reader.files, rank)
		if err != nil {
			return err
		}
		d.summary.Verified += size
		rows = append(rows, []string{shardName(rank), reader.name, currentCopies(where), fmt.Sprintf("%.6x, as written", c.sums[rank])})
	}
	d.out.table(rows)
	d.out.say("\nAll %s came back.", report.Size(d.summary.Verified))
	return nil
}

func currentCopies(where report.Where) string {
	var volumes []string
	for _, c := range where.Copies {
		if c.State == "current" {
			volumes = append(volumes, c.Volume)
		}
	}
	return strings.Join(volumes, ", ")
}

func (d *Demo) mend(ctx context.Context) error {
	h := d.hosts[victim]
	d.out.heading("%s returns with an empty disk, and gets its shards back", h.name)
	loss, err := d.admin.Lose(ctx, h.name, false)
	if err != nil {
		return err
	}
	d.out.say("mds volume lost %s       %d files were lost with it", h.name, len(loss.Files))
	if err := os.MkdirAll(h.disk, 0o700); err != nil {
		return err
	}
	replaced := time.Now()
	if change, err := d.admin.Replace(ctx, h.name); err != nil {
		return err
	} else if !change.Done {
		return fmt.Errorf("%s was not replaced: %s", h.name, strings.Join(change.Notes, "; "))
	}
	if err := h.boot(ctx, &d.cluster); err != nil {
		return err
	}
	if err := d.wait(ctx, runPath, false); err != nil {
		return err
	}
	d.out.say("mds volume replace %s    all objectives were met %s later", h.name, since(replaced))
	check, err := d.admin.Check(ctx)
	if err != nil {
		return err
	} else if !check.Sound {
		return fmt.Errorf("the check found faults: %s", strings.Join(check.Faults, "; "))
	}
	d.out.say("mds check                  %d faults in %d copies\n", check.FaultCount, check.Copies)
	return d.showCopies(ctx)
}

// showCopies has a row for each checkpoint, and a column for each volume.
func (d *Demo) showCopies(ctx context.Context) error {
	status, err := d.admin.Status(ctx)
	if err != nil {
		return err
	}
	rows := [][]string{{""}}
	for _, v := range d.config.Volumes {
		rows[0] = append(rows[0], v.Name)
	}
	for _, c := range d.checkpoints {
		where, err := d.admin.Where(ctx, c.path())
		if err != nil {
			return err
		}
		row := []string{c.name}
		for _, v := range d.config.Volumes {
			row = append(row, cell(v.Name, status, where))
		}
		rows = append(rows, append(row, where.State))
	}
	rows[0] = append(rows[0], "")
	d.out.table(rows)
	return nil
}

// cell is what a volume has of a checkpoint.
func cell(volume string, status report.Status, where report.Where) string {
	if !slices.ContainsFunc(status.Volumes, func(v report.Volume) bool { return v.Name == volume && v.State == report.Up }) {
		return report.Down
	}
	for _, total := range where.Volumes {
		if total.Volume == volume && total.Bytes > 0 {
			return report.Size(total.Bytes)
		}
	}
	return "-"
}

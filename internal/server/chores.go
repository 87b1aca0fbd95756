package server

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/backup"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/schedule"
)

// scrubSetting holds when the last scheduled scrub ended, and what it found.
const scrubSetting = "server/scrub"

// chore is work on a schedule. A run that was missed while the mds was down is made up.
type chore struct {
	name     string
	schedule *schedule.Schedule
	last     func() time.Time
	run      func(context.Context) error
	failure  atomic.Pointer[error]
}

func (s *Server) startChore(c *chore) {
	const firstRetry, lastRetry, longestSleep = time.Second, 5 * time.Minute, time.Minute
	s.chores = append(s.chores, c)
	s.run(c.name, func(ctx context.Context) error {
		s.Volumes.Settle(ctx)
		for retry := firstRetry; ctx.Err() == nil; {
			pause := time.Duration(0)
			if last := c.last(); !last.IsZero() {
				pause = min(time.Until(c.schedule.Next(last)), longestSleep) // the clock may be set
			}
			if pause <= 0 {
				err := c.run(ctx)
				if c.failure.Store(&err); err == nil {
					retry = firstRetry
				} else if ctx.Err() == nil {
					s.log.Warn("a scheduled "+c.name+" failed; will try again", "error", err)
					pause, retry = retry, min(2*retry, lastRetry)
				}
			}
			nap.Sleep(ctx, pause)
		}
		return nil
	})
}

func (s *Server) startChores() error {
	if when := s.config.Backup.Schedule; when != nil && s.config.Backup.To != "" {
		s.startChore(&chore{
			name: "backup", schedule: when, last: s.lastFitBackup,
			run: func(ctx context.Context) error {
				_, err := s.Backup(ctx)
				return err
			},
		})
	}
	if when := s.config.Scrub.Schedule; when != nil {
		if s.lastScrub().Ended.IsZero() { // the first waits for its time
			if err := s.recordScrub(scrubRecord{Ended: time.Now()}); err != nil {
				return err
			}
		}
		s.startChore(&chore{name: "scrub", schedule: when, last: func() time.Time { return s.lastScrub().Ended }, run: s.scrubAll})
	}
	return nil
}

type scrubRecord struct {
	Ended   time.Time `json:"ended"`
	Warning string    `json:"warning"`
}

func (s *Server) lastScrub() (record scrubRecord) {
	if value, _ := s.Namespace.Setting(scrubSetting); value != nil {
		_ = json.Unmarshal(value, &record) // without a record, the next scrub is only early
	}
	return record
}

func (s *Server) recordScrub(record scrubRecord) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return s.Namespace.SetSetting(scrubSetting, value)
}

func (s *Server) scrubAll(ctx context.Context) error {
	result, err := s.Scrub(ctx, "")
	if err != nil {
		return err
	}
	s.log.Info("scrub is done", "files", result.Files, "damaged", len(result.Damaged), "unread", result.Unread)
	record := scrubRecord{Ended: time.Now()}
	if len(result.Damaged) > 0 || result.Unread > 0 {
		record.Warning = fmt.Sprintf("the last scheduled scrub found damage in %d files, and could not read %d copies; the log names the files",
			len(result.Damaged), result.Unread)
	}
	return s.recordScrub(record)
}

func (s *Server) openKeeper() (err error) {
	s.Keeper, err = backup.NewKeeper(backup.Options{
		Namespace: s.Namespace, Volumes: s.Volumes, To: s.config.Backup.To, Dir: s.config.Data, Log: s.log,
	})
	return err
}

// lastFitBackup passes over a backup from which a restore would bring back the wrong shares.
func (s *Server) lastFitBackup() time.Time {
	if s.Outdated() {
		return time.Time{}
	}
	return s.LastBackup().Taken
}

// keepSince keeps the garbage that the last backup still takes for data.
func (s *Server) keepSince() time.Time {
	taken := s.LastBackup().Taken
	if s.config.Backup.To == "" || taken.IsZero() && s.config.DeleteAfter == 0 {
		return time.Now()
	}
	return taken
}

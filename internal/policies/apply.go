package policies

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

const objectivesSetting = "policies/objectives"

// inForce is the stored record of the objectives. It is one value, so that it changes atomically.
type inForce struct {
	Text []byte `json:"text"`
	// File is the objectives file as it was when it was last applied.
	File     []byte    `json:"file"`
	Stagings []staging `json:"stagings,omitempty"`
	// Owed lists the paths that are yet to be made due.
	Owed [][]byte `json:"owed"`
}

func (e *Engine) readInForce() (record inForce, err error) {
	value, err := e.ns.Setting(objectivesSetting)
	if err == nil && value != nil {
		err = json.Unmarshal(value, &record)
	}
	return record, err
}

func (e *Engine) writeInForce(record inForce) error {
	value, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return e.ns.SetSetting(objectivesSetting, value)
}

func (e *Engine) loadObjectives() error {
	record, err := e.readInForce()
	var set *objectives.Set
	if err == nil && record.Text != nil {
		set, err = objectives.Parse("the objectives in force", record.Text)
	}
	if err == nil {
		set, err = withStagings(set, record.Stagings)
	}
	if err != nil {
		return err
	}
	e.objectives.Store(set)
	e.stagings.replace(record.Stagings, set)
	return e.payOwed(record)
}

// Objectives describes the objectives in force. Their Text is empty if none were ever applied.
func (e *Engine) Objectives() (report.Objectives, error) {
	e.applying.Lock()
	defer e.applying.Unlock()
	record, err := e.readInForce()
	return report.Objectives{Names: e.objectives.Load().Names(), Text: string(record.Text), Warnings: e.objectiveWarnings()}, err
}

// objectiveWarnings includes what has become an error since, through a change of volumes.
func (e *Engine) objectiveWarnings() []string {
	warnings, err := e.objectives.Load().Check(e.selectable())
	if err != nil {
		warnings = append(warnings, strings.Split(err.Error(), "\n")...)
	}
	return append([]string{}, warnings...)
}

func (e *Engine) selectable() (all []objectives.Volume) {
	for _, m := range e.opts.Volumes.All() {
		all = append(all, selectableAs(m.Spec))
	}
	return all
}

func selectableAs(spec tiers.Spec) objectives.Volume {
	return objectives.Volume{Name: spec.Name, Tier: string(spec.Tier), Host: spec.Host, Labels: spec.Labels}
}

// Apply replaces all objectives, durably; filename is for messages. After a mistake in the text,
// those in force stay in force.
func (e *Engine) Apply(filename string, text []byte) (report.Objectives, error) {
	e.applying.Lock()
	defer e.applying.Unlock()
	record, err := e.readInForce()
	if err == nil {
		err = e.apply(record, filename, text)
	}
	return report.Objectives{Names: e.objectives.Load().Names(), Warnings: e.objectiveWarnings()}, err
}

// ApplyFile is Apply for the configured objectives file. It does nothing unless the text has changed
// since it was last applied, so that a restart never undoes an Apply.
func (e *Engine) ApplyFile(filename string, text []byte) error {
	e.applying.Lock()
	defer e.applying.Unlock()
	record, err := e.readInForce()
	if err != nil {
		return err
	}
	overridden := !bytes.Equal(record.Text, record.File) && !bytes.Equal(record.Text, text)
	if record.File != nil && bytes.Equal(record.File, text) {
		if overridden {
			e.log.Warn("the objectives file is unchanged, so what `mds apply` put in force stays", "file", filename)
		}
		return nil
	}
	record.File = text
	if err = e.apply(record, filename, text); err == nil && overridden {
		e.log.Warn("the objectives file has changed, and replaces what `mds apply` put in force", "file", filename)
	}
	return err
}

// Follow puts in force the objectives that another server has accepted, unless they are already.
func (e *Engine) Follow(text []byte) error {
	e.applying.Lock()
	defer e.applying.Unlock()
	record, err := e.readInForce()
	if err != nil || bytes.Equal(record.Text, text) && len(record.Owed) == 0 {
		return err
	}
	set, err := objectives.Parse("the objectives of the group main", text)
	if err != nil {
		return err
	}
	record.Text = text
	return e.putInForce(record, set)
}

func (e *Engine) apply(record inForce, filename string, text []byte) error {
	set, err := objectives.Parse(filename, text)
	if err == nil {
		_, err = set.Check(e.selectable())
	}
	if err != nil {
		return report.InputError{Err: err}
	}
	record.Text = text
	if err := e.putInForce(record, set); err != nil {
		return err
	}
	e.log.Info("objectives are in force", "from", filename, "count", set.Len())
	return nil
}

// putInForce stores a record, whose text has been parsed as set. The caller holds applying.
func (e *Engine) putInForce(record inForce, set *objectives.Set) error {
	set, err := withStagings(set, record.Stagings)
	if err != nil {
		return err
	}
	// The paths go on record with the text, so that a crash cannot leave one without the other.
	for _, path := range objectives.Affected(e.objectives.Load(), set) {
		record.Owed = append(record.Owed, []byte(path))
	}
	if err := e.writeInForce(record); err != nil {
		return err
	}
	e.objectives.Store(set)
	e.stagings.replace(record.Stagings, set)
	e.loop.reconsider()
	if err := e.payOwed(record); err != nil {
		return fmt.Errorf("the objectives are in force, but existing files will not follow until they are applied again: %w", err)
	}
	return nil
}

func (e *Engine) payOwed(record inForce) error {
	if len(record.Owed) == 0 {
		return nil
	}
	var paths []string
	for _, path := range record.Owed {
		paths = append(paths, string(path))
	}
	if err := e.makeAllDue(paths); err != nil {
		return err
	}
	record.Owed = nil
	return e.writeInForce(record)
}

// inShares replaces "/", which is no folder, with the shares.
func (e *Engine) inShares(paths []string) []string {
	if slices.Contains(paths, "/") {
		return slices.Sorted(maps.Values(e.roots))
	}
	return paths
}

func (e *Engine) makeAllDue(paths []string) error {
	for _, path := range e.inShares(paths) {
		if err := e.makeDue(path); err != nil {
			return err
		}
	}
	return nil
}

// makeDue lets a path be missing: whatever comes to be there becomes due by itself.
func (e *Engine) makeDue(path string) error {
	f, err := tree.Find(e.ns, path)
	if err == nil {
		_, err = e.ns.Change(f.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
			ino.MakeDue(tx.Now)
			return nil
		})
	}
	if report.IsBadInput(err) || errors.Is(err, namespace.ErrStale) {
		return nil
	}
	return err
}

package groups_test

import "testing"

func TestGroups(t *testing.T) {
	each(t, map[string]func(*site){
		"follows main":                    lean(followsMain),
		"follows the objectives file":     lean(followsTheObjectivesFile),
		"keeps its records from others":   lean(keepsItsRecordsFromOthers),
		"refuses a misplaced share":       lean(refusesAMisplacedShare),
		"adds and drains and removes":     addsDrainsAndRemoves,
		"pauses and resumes":              lean(pausesAndResumes),
		"waits for a silent group":        lean(waitsForASilentGroup),
		"survives an interrupted removal": lean(survivesAnInterruptedRemoval),
		"loses and replaces":              lean(losesAndReplaces),
		"only main marks":                 lean(onlyMainMarksAndAllMustSeeItDown),
		"follows main's configuration":    lean(followsMainsConfiguration),
		"adopts once":                     lean(adoptsOnce),
		"checks its own objects":          lean(checksItsOwnObjects),
		"restores one group":              restoresOneGroup,
		"restores main":                   lean(restoresMainToBeforeAShareAndAVolume),
		"drains after a restore":          lean(drainsARemovedVolumeAfterARestore),
		"capacity is for the sum":         lean(capacityIsForTheSum),
		"evicts for the sum":              lean(evictsForTheSum),
		"makes room for another group":    lean(makesRoomForAnotherGroup),
		"shares bandwidth":                lean(sharesBandwidth),
		"main needs no share":             lean(mainNeedsNoShare),
		"restores around a move":          lean(restoresAroundAMove),
		"loses a volume in main alone":    lean(losesAVolumeInMainAlone),
		"backs up a new share":            backsUpANewShare,
	})
}

// lean spares a test the backups on a volume, which take most of a start's time.
func lean(test func(*site)) func(*site) {
	return func(s *site) {
		s.edit("backup: {to: vault}\n", "")
		test(s)
	}
}

package groups_test

import "testing"

func TestGroups(t *testing.T) {
	each(t, map[string]func(*site){
		"follows main":                    followsMain,
		"follows the objectives file":     followsTheObjectivesFile,
		"keeps its records from others":   keepsItsRecordsFromOthers,
		"refuses a misplaced share":       refusesAMisplacedShare,
		"adds and drains and removes":     addsDrainsAndRemoves,
		"pauses and resumes":              pausesAndResumes,
		"waits for a silent group":        waitsForASilentGroup,
		"survives an interrupted removal": survivesAnInterruptedRemoval,
		"loses and replaces":              losesAndReplaces,
		"only main marks":                 onlyMainMarksAndAllMustSeeItDown,
		"follows main's configuration":    followsMainsConfiguration,
		"adopts once":                     adoptsOnce,
		"checks its own objects":          checksItsOwnObjects,
		"restores one group":              restoresOneGroup,
		"restores main":                   restoresMainToBeforeAShareAndAVolume,
		"drains after a restore":          drainsARemovedVolumeAfterARestore,
		"capacity is for the sum":         capacityIsForTheSum,
		"evicts for the sum":              evictsForTheSum,
		"makes room for another group":    makesRoomForAnotherGroup,
		"shares bandwidth":                sharesBandwidth,
		"main needs no share":             mainNeedsNoShare,
	})
}

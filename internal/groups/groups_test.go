package groups_test

import "testing"

func TestGroups(t *testing.T) {
	each(t, map[string]func(*site){
		"follows main":                  followsMain,
		"follows the objectives file":   followsTheObjectivesFile,
		"keeps its records from others": keepsItsRecordsFromOthers,
		"refuses a misplaced share":     refusesAMisplacedShare,
	})
}

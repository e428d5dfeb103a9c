// Added beside the test that is being judged. Go measures no coverage in test files, and says where a test failed
// only in printed text, which the test could have written. So the judge puts calls to these functions into the test.
package harness

import (
	counterpointjson "encoding/json"
	counterpointos "os"
	counterpointdebug "runtime/debug"
	counterpointsync "sync"
	counterpointtesting "testing"
)

var (
	counterpointFolder  = counterpointos.Getenv("COUNTERPOINT_RECORDS")
	counterpointEvents  *counterpointos.File
	counterpointTest    *counterpointtesting.T
	counterpointReached counterpointsync.Map
	counterpointOnce    counterpointsync.Once
)

func counterpointRecord(event map[string]interface{}) {
	line, _ := counterpointjson.Marshal(event)
	counterpointEvents.Write(append(line, '\n'))
}

func counterpointWatch(t *counterpointtesting.T) {
	if counterpointTest != nil {
		return
	}
	counterpointTest = t
	counterpointos.Unsetenv("COUNTERPOINT_RECORDS")
	counterpointEvents, _ = counterpointos.Create(counterpointFolder + "/events")
	if crash, err := counterpointos.Create(counterpointFolder + "/crash"); err == nil {
		counterpointdebug.SetCrashOutput(crash, counterpointdebug.CrashOptions{})
	}
	t.Cleanup(func() {
		counterpointRecord(map[string]interface{}{"failed": t.Failed(), "skipped": t.Skipped()})
	})
}

func counterpointReach(line int) {
	if counterpointTest == nil {
		return
	}
	if _, seen := counterpointReached.LoadOrStore(line, true); !seen {
		counterpointRecord(map[string]interface{}{"line": line})
	}
}

// Deferred around each call that stands as a statement. The first to see the test failed is the one that failed it.
func counterpointCheck() {
	if counterpointTest != nil && counterpointTest.Failed() {
		counterpointOnce.Do(func() {
			counterpointRecord(map[string]interface{}{"stack": string(counterpointdebug.Stack())})
		})
	}
}

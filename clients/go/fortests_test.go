package hushtally_test

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

func ExampleForTests() {
	telemetry := hushtally.ForTests(manifest)

	telemetry.Set("shell", "zsh") // The app's code makes these calls.
	telemetry.Add("plugins", "git")
	telemetry.Count("minutes", 2)
	telemetry.Count("minutes", 0.5)

	fmt.Println(telemetry.Recorded("shell"), telemetry.Recorded("plugins"), telemetry.Recorded("minutes"), telemetry.Recorded("home"))
	// Output: zsh [git] 2.5 <nil>
}

func TestForTestsHeedsOnlyItsOwnConsent(t *testing.T) {
	t.Setenv("DO_NOT_TRACK", "1")
	telemetry := hushtally.ForTests(manifest)
	expect := func(consent hushtally.Consent, value any) {
		t.Helper()
		telemetry.FlushInBackground()
		if telemetry.Flush(t.Context()) != 0 || telemetry.Consent() != consent || telemetry.Recorded("minutes") != value {
			t.Errorf("has %v and %v, want %v and %v", telemetry.Consent(), telemetry.Recorded("minutes"), consent, value)
		}
	}
	for number := range 100 {
		telemetry.Sample("minutes", number)
	}
	expect(hushtally.Given, 99.0)
	must(telemetry.Disable())
	telemetry.Count("minutes", 1)
	expect(hushtally.Declined, nil)
	telemetry.Enable()
	telemetry.Count("minutes", 1)
	telemetry.Close()
	expect(hushtally.Given, 1.0)
}

func TestForTestsRefusesMistakes(t *testing.T) {
	for want, call := range map[string]func(*hushtally.Telemetry){
		"no such metric":       func(t *hushtally.Telemetry) { t.Recorded("minute") },
		"shell was given":      func(t *hushtally.Telemetry) { t.Set("shell", "fish") },
		"cannot be counted":    func(t *hushtally.Telemetry) { t.Count("shell", 1) },
		"minutes was given a ": func(t *hushtally.Telemetry) { t.Count("minutes", true) },
	} {
		var taken error
		telemetry := hushtally.ForTests(manifest, func(err error) { taken = err })
		telemetry.Set("shell", "zsh")
		call(telemetry)
		if !strings.Contains(fmt.Sprint(taken), want) || telemetry.Recorded("shell") != "zsh" || telemetry.Recorded("minutes") != nil {
			t.Errorf("%s: got the error %v, and holds %v", want, taken, telemetry.Pending())
		}
		func() {
			defer func() {
				if cause := recover(); !strings.Contains(fmt.Sprint(cause), want) {
					t.Errorf("%s: got the panic %v", want, cause)
				}
			}()
			call(hushtally.ForTests(manifest))
		}()
	}
}

func TestCountAddsUpAcrossGoroutinesAndBeyondTheRange(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 5 {
				telemetry.Count("minutes", 100)
			}
		})
	}
	group.Wait()
	f.takeProblems() // On a busy machine, a count may have had to wait in memory.
	for _, amount := range []any{math.NaN(), math.Inf(1), time.Second, "1", nil} {
		telemetry.Count("minutes", amount)
	}
	telemetry.Count("minutes", -1)
	if total, problems := telemetry.Recorded("minutes"), f.takeProblems(); total != 1999.0 || len(problems) != 5 {
		t.Errorf("has the total %v and the problems %v", total, problems)
	}
}

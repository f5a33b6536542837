package hushtally_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"
)

func (f *fixture) path(name string) string { return filepath.Join(f.folder, "hushtally-"+name) }

func (f *fixture) read(name string) []byte { return contentOf(f.folder, "hushtally-"+name) }

// holdLock takes the lock as another process would.
func (f *fixture) holdLock() (release func() error) {
	file, err := os.Open(f.path("lock"))
	must(err)
	must(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	return file.Close
}

// fillDisk makes every write of this file fail as on a full disk.
func (f *fixture) fillDisk(name string) (free func()) {
	must(os.Symlink("/dev/full", f.path(name+".new")))
	return func() { os.Remove(f.path(name + ".new")) }
}

func (f *fixture) expectProblem(want error) {
	f.Helper()
	if problems := f.takeProblems(); len(problems) == 0 || !errors.Is(problems[0], want) {
		f.Fatalf("got the problems %v, want %v", problems, want)
	}
}

func TestAHeldLockDelaysValuesAndKeepsTheSecret(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	secret, release := f.read("secret"), f.holdLock()
	telemetry.Set("shell", "zsh")
	if problems := f.takeProblems(); len(problems) != 1 {
		t.Errorf("got the problems %v", problems)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if delivered := telemetry.Flush(ctx); delivered != 0 {
		t.Errorf("delivered %d", delivered)
	}
	release()
	f.expectFlush(telemetry, metricCount, "zsh")
	if !bytes.Equal(f.read("secret"), secret) {
		t.Error("the secret has changed")
	}
}

func TestCloseSavesWhatWaitsInMemory(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	free := f.fillDisk("values.json")
	telemetry.Set("shell", "zsh")
	f.expectProblem(syscall.ENOSPC)
	free()
	telemetry.Close()
	f.expectFlush(f.open(), metricCount, "zsh")
}

func TestNothingLeavesThatAFullDiskCannotCount(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	telemetry.Set("shell", "zsh")
	free := f.fillDisk("state.json")
	f.expectFlush(telemetry, 0, "")
	free()
	f.expectFlush(telemetry, metricCount, "zsh")
}

func TestValuesThatDoNotFitOnTheDiskDoNotStopAReport(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	f.fillDisk("values.json")
	telemetry.Set("shell", "zsh")
	f.expectProblem(syscall.ENOSPC)
	f.expectFlush(telemetry, metricCount, "zsh")
	if held := telemetry.Pending()["shell"].Value; held != nil {
		t.Errorf("%v would be reported twice", held)
	}
}

func TestAValueNeverSavesASegment(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	free := f.fillDisk("state.json")
	telemetry.Segment("crash", "a")
	free()
	telemetry.Set("crash", map[string]string{"crashed": "yes"})
	telemetry.Close()
	if segment := f.open().Pending()["crash"].Segment; segment != "b" {
		t.Errorf("the segment is %q", segment)
	}
}

func TestConsentCanBeWithdrawnOnAFullDisk(t *testing.T) {
	f := newFixture(t)
	telemetry := f.open()
	telemetry.Set("shell", "zsh")
	f.fillDisk("state.json")
	telemetry.Disable()
	if _, err := os.Stat(f.path("values.json")); !errors.Is(err, fs.ErrNotExist) || telemetry.Enabled() {
		t.Errorf("the values or the consent are left: %v", err)
	}
}

func TestAReadOnlyFolderSendsNothingAndStillObeysDisable(t *testing.T) {
	if os.Geteuid() == 0 { // Root may write anywhere.
		must(syscall.Seteuid(65534))
		t.Cleanup(func() { must(syscall.Seteuid(0)) })
	}
	f := newFixture(t)
	t.Cleanup(func() { os.Chmod(f.folder, 0o700) })
	must(os.Chmod(f.folder, 0o500))
	telemetry := f.open()
	f.expectProblem(fs.ErrPermission)

	must(os.Chmod(f.folder, 0o700))
	if telemetry.Enabled() || !telemetry.Enable() {
		t.Fatal("the consent does not follow the folder")
	}
	must(os.Chmod(f.folder, 0o500))
	telemetry.Set("shell", "zsh")
	f.expectProblem(fs.ErrPermission)
	f.expectFlush(telemetry, 0, "")
	if err := telemetry.Disable(); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("Disable returned %v", err)
	}

	must(os.Chmod(f.folder, 0o700))
	f.expectFlush(telemetry, 0, "")
	if _, err := os.Stat(f.path("enabled")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the consent is left: %v", err)
	}
}

// encoding/json would read each of these as a device that has used no window.
func TestANullInTheStateIsDamage(t *testing.T) {
	for _, used := range []string{`null`, `{"shell":null}`, `{"shell":[[null,null]]}`, `{"shell":[[1]]}`} {
		f := newFixture(t)
		telemetry := f.open()
		damaged := regexp.MustCompile(`"used":{.*?}`).ReplaceAll(f.read("state.json"), []byte(`"used":`+used))
		must(os.WriteFile(f.path("state.json"), damaged, 0o600))
		f.expectFlush(telemetry, 0, "")
		f.now.Add(day)
		f.expectFlush(telemetry, metricCount, "unknown")
	}
}

package hushtally_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"hushtally.example/hushtally"
)

func (f *fixture) useEveryCall(telemetry *hushtally.Telemetry) {
	f.Helper()
	if telemetry.Enable() || telemetry.Consent() != hushtally.Declined {
		f.Error("it is enabled")
	}
	telemetry.Segment("crash", "a")
	telemetry.Set("shell", "bash")
	telemetry.Pending()
	f.expectFlush(telemetry, 0, "")
	telemetry.Disable()
	telemetry.Close()
}

// filesIn gives the content of each file and folder.
func filesIn(folder string) map[string]string {
	files := map[string]string{}
	must(filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	delete(files, folder)
	return files
}

func TestAnAppsNamePicksTheUsersStateFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for named, want := range map[string]string{"": ".local/state", "relative": ".local/state", home + "/own": "own"} {
		t.Setenv("XDG_STATE_HOME", named)
		telemetry, err := hushtally.NewForApp(manifest, "http://127.0.0.1", "mytool", nil)
		must(err)
		telemetry.Enable()
		must(os.Remove(filepath.Join(home, want, "mytool/hushtally/hushtally-enabled")))
	}
	for _, name := range []string{"", "..", "my/tool"} {
		if _, err := hushtally.NewForApp(manifest, "http://127.0.0.1", name, nil); err == nil {
			t.Errorf("%q was taken for a name", name)
		}
	}
}

func TestWithoutAHomeNothingIsStoredAndTheAppRunsOn(t *testing.T) {
	f := newFixture(t)
	t.Chdir(f.folder)
	t.Setenv("XDG_STATE_HOME", "")
	strict := &hushtally.Options{Strict: func(err error) { t.Error(err) }}
	for _, home := range []string{"", ".", filepath.Join(f.folder, "nonexistent")} {
		t.Setenv("HOME", home)
		byName, nameErr := hushtally.NewForApp(manifest, f.url, "mytool", strict)
		byPath, pathErr := hushtally.New(manifest, f.url, "~/.mytool", strict)
		f.useEveryCall(byName)
		f.useEveryCall(byPath)
		if files := filesIn(f.folder); nameErr != nil || pathErr != nil || len(files) > 0 {
			t.Errorf("with HOME=%s: %v, %v, %v", home, nameErr, pathErr, files)
		}
	}
}

func TestARelativeFolderStoresAndSendsNothing(t *testing.T) {
	f, log := newFixture(t), new(bytes.Buffer)
	f.open().Set("shell", "zsh")
	t.Chdir(f.folder)
	before := filesIn(f.folder)
	for _, path := range []string{".", "telemetry", "~someone/telemetry"} {
		telemetry, err := hushtally.New(manifest, f.url, path, &hushtally.Options{Logger: slog.New(slog.NewTextHandler(log, nil))})
		must(err)
		f.useEveryCall(telemetry)
		if _, err := hushtally.New(manifest, f.url, path, &hushtally.Options{Strict: func(error) {}}); err == nil {
			t.Errorf("%s is no error under Strict", path)
		}
	}
	if after := filesIn(f.folder); !maps.Equal(before, after) || strings.Count(log.String(), "is relative") != 3 {
		t.Errorf("files: %v\nlog:\n%s", after, log)
	}
}

func TestARunAsRootLeavesTheOwnersFilesAsTheyAre(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can be two users")
	}
	const owner = 54321
	defer syscall.Seteuid(0)
	must(syscall.Seteuid(owner))
	f := newFixture(t)
	home := f.folder
	f.folder = filepath.Join(home, "telemetry")
	for range 2 { // before the owner's first run, and after it
		before := filesIn(home)
		must(syscall.Seteuid(0))
		f.useEveryCall(f.open())
		must(syscall.Seteuid(owner))
		if after := filesIn(home); !maps.Equal(before, after) {
			t.Fatalf("the files were %v, and are %v", before, after)
		}
		f.open().Set("shell", "zsh")
	}
	f.expectFlush(f.open(), metricCount, "zsh")
}

// resolveToTwoAddresses makes every name stand for 127.0.0.2 and 127.0.0.1.
func resolveToTwoAddresses(t *testing.T) {
	answer := func(server net.Conn) {
		defer server.Close()
		var size uint16
		binary.Read(server, binary.BigEndian, &size)
		query := make([]byte, size)
		io.ReadFull(server, query)
		message := query[:12+bytes.IndexByte(query[12:], 0)+5] // the header and the question
		copy(message[2:], []byte{0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0})
		if isForIPv4 := message[len(message)-3] == 1; isForIPv4 {
			message[7] = 2
			for _, last := range []byte{2, 1} {
				message = append(message, 0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, last)
			}
		}
		server.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
	}
	before := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = before })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go answer(server)
		return client, nil
	}}
}

func TestADistantHostWithTwoAddressesIsReached(t *testing.T) {
	resolveToTwoAddresses(t)
	for _, address := range []string{"127.0.0.1:0", "127.0.0.2:0"} {
		f := newFixture(t)
		server := httptest.NewUnstartedServer(f)
		server.Listener.Close()
		listener, err := net.Listen("tcp", address)
		must(err)
		server.Listener = listener
		// While the queue is full, Linux drops the first packet, and the client repeats it after a second.
		socket, err := listener.(*net.TCPListener).SyscallConn()
		must(err)
		must(socket.Control(func(descriptor uintptr) { must(syscall.Listen(int(descriptor), 0)) }))
		filler, err := net.Dial("tcp", listener.Addr().String())
		must(err)
		filler.Close()
		time.AfterFunc(500*time.Millisecond, server.Start)

		_, port, _ := net.SplitHostPort(listener.Addr().String())
		f.url = "http://collector.test.:" + port
		f.expectFlush(f.open(), metricCount, "unknown")
		server.Close()
	}
}

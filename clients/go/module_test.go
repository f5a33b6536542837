package hushtally_test

import (
	"archive/zip"
	"bytes"
	"encoding/pem"
	"io/fs"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

var startingVariables = os.Environ()

func execute(folder string, variables []string, program string, arguments ...string) (string, error) {
	command := exec.Command(program, arguments...)
	command.Dir, command.Env = folder, variables
	output, err := command.CombinedOutput()
	return string(output), err
}

func succeed(t *testing.T, folder string, variables []string, program string, arguments ...string) string {
	t.Helper()
	output, err := execute(folder, variables, program, arguments...)
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, arguments, err, output)
	}
	return output
}

// The commands are those of the README.
func TestANewModuleCanUseTheCheckout(t *testing.T) {
	checkout, err := os.Getwd()
	must(err)
	f, app := newFixture(t), t.TempDir()
	variables := startingVariables // The module proxy may need those that TestMain removes.
	run := func(arguments ...string) string { return succeed(t, app, variables, "go", arguments...) }
	must(os.CopyFS(app, os.DirFS("example")))
	must(os.WriteFile(filepath.Join(app, "manifest.json"), manifest, 0o600))
	run("mod", "init", "app")
	run("mod", "edit", "-replace", "hushtally.example/hushtally="+checkout)
	run("mod", "tidy")

	variables = os.Environ()
	if runtime.GOOS == "linux" { // Here a variable can add to the system's certificates.
		server := httptest.NewTLSServer(f)
		defer server.Close()
		certificate := filepath.Join(app, "collector.pem")
		must(os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		f.url, variables = server.URL, append(variables, "SSL_CERT_FILE="+certificate)
	}
	f.beginPeriods()
	f.runUntilSent("zsh", func() {
		if output := run("run", ".", "manifest.json", f.url, f.folder); output != "The app has done its work.\n" {
			t.Errorf("the app printed %q", output)
		}
	})
	for module := range strings.FieldsSeq(run("list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}")) {
		if module != "app" && module != "hushtally.example/hushtally" && module != "golang.org/x/text" {
			t.Errorf("the app depends on %s", module)
		}
	}
}

func TestGoInstallTakesAToolWithACopyButNotOneWithAReplace(t *testing.T) {
	const tool = "tool.example/tool"
	checkout, err := os.Getwd()
	must(err)
	app, proxy, home := t.TempDir(), t.TempDir(), t.TempDir()
	run := func(program string, arguments ...string) string {
		return succeed(t, app, startingVariables, program, arguments...)
	}
	downloads := filepath.Join(strings.TrimSpace(run("go", "env", "GOMODCACHE")), "cache", "download")
	install := func(version string) (string, error) {
		publish(app, proxy, tool, version)
		variables := append(os.Environ(), "GOPROXY=file://"+proxy+",file://"+downloads, "GOSUMDB=off",
			"GOMODCACHE="+filepath.Join(home, "modules"), "GOBIN="+home)
		return execute(home, variables, "go", "install", "-modcacherw", tool+"@"+version)
	}
	must(os.CopyFS(app, os.DirFS("example")))
	run("go", "mod", "init", tool)
	run("go", "mod", "edit", "-replace", "hushtally.example/hushtally="+checkout)
	run("go", "mod", "tidy")
	if output, err := install("v1.0.0"); err == nil || !strings.Contains(output, "replace directives") {
		t.Errorf("with a replace: %v\n%s", err, output)
	}

	run("go", "mod", "edit", "-dropreplace", "hushtally.example/hushtally", "-droprequire", "hushtally.example/hushtally")
	run(filepath.Join(checkout, "copy-into-module"))
	run(filepath.Join(checkout, "copy-into-module")) // An upgrade replaces the copy.
	source := bytes.ReplaceAll(contentOf("example", "main.go"), []byte("hushtally.example/hushtally"), []byte(tool+"/internal/hushtally"))
	must(os.WriteFile(filepath.Join(app, "main.go"), source, 0o600))
	run("go", "mod", "tidy")
	if output, err := install("v1.0.1"); err != nil {
		t.Fatalf("with a copy: %v\n%s", err, output)
	}
	if output, _ := execute(home, nil, filepath.Join(home, "tool")); !strings.HasPrefix(output, "usage:") {
		t.Errorf("the tool printed %q", output)
	}
}

// publish puts the module in a folder that can serve as GOPROXY.
func publish(source, proxy, module, version string) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	must(fs.WalkDir(os.DirFS(source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := writer.Create(module + "@" + version + "/" + name)
		must(err)
		_, err = file.Write(contentOf(source, name))
		return err
	}))
	must(writer.Close())
	versions := filepath.Join(proxy, module, "@v")
	must(os.MkdirAll(versions, 0o700))
	for name, content := range map[string][]byte{
		"list":            []byte(version),
		version + ".info": []byte(`{"Version": "` + version + `"}`),
		version + ".mod":  contentOf(source, "go.mod"),
		version + ".zip":  archive.Bytes(),
	} {
		must(os.WriteFile(filepath.Join(versions, name), content, 0o600))
	}
}

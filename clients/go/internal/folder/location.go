package folder

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
)

// With these errors a device has nowhere to keep its state, and the app runs on.
var (
	ErrNoHome   = errors.New("this user has no home folder")
	ErrRelative = errors.New("each working folder would be a new device; use NewForApp or an absolute path")
)

// Locate returns the absolute path, which must be the same in every run. A leading ~ stands for the
// home folder.
func Locate(path string) (string, error) {
	if path == "" {
		return "", errors.New("the folder's path is empty; give a folder that lasts between runs")
	}
	if first, rest, _ := strings.Cut(filepath.ToSlash(path), "/"); first == "~" {
		home := homePath()
		if found, err := os.Stat(home); err != nil || !found.IsDir() || !filepath.IsAbs(home) {
			return "", ErrNoHome
		}
		return filepath.Join(home, rest), nil
	}
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("the folder %s is relative, so %w", path, ErrRelative)
	}
	return filepath.Clean(path), nil
}

// LocateApp returns the app's place in the platform's per-user state folder.
func LocateApp(name string) (string, error) {
	if name == "" || name == "." || name == ".." || strings.ContainsAny(name, "/\\\x00") {
		return "", errors.New("the app must be a name, such as mytool, and not a path")
	}
	base, named := "~/.local/state", os.Getenv("XDG_STATE_HOME")
	switch runtime.GOOS {
	case "windows":
		base, named = "~/AppData/Local", os.Getenv("LOCALAPPDATA")
	case "darwin", "ios":
		base, named = "~/Library/Application Support", ""
	}
	if filepath.IsAbs(named) {
		base = named
	}
	return Locate(filepath.Join(base, name, "hushtally"))
}

func homePath() string {
	if _, isSet := os.LookupEnv("HOME"); !isSet && runtime.GOOS != "windows" {
		if account, err := user.Current(); err == nil {
			return account.HomeDir
		}
	}
	home, _ := os.UserHomeDir()
	return home
}

// Package folder keeps the files of one device, which processes may share. Their names and contents
// are the same in every client.
package folder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"hushtally.example/hushtally/internal/document"
)

// The names of the files.
const (
	Consent = "hushtally-enabled"
	Refusal = "hushtally-declined"
	Secret  = "hushtally-secret"
	State   = "hushtally-state.json"
	Values  = "hushtally-values.json"
	lock    = "hushtally-lock"
)

// Durability says what a write survives.
type Durability bool

// A quick write survives a crash of the app, and a durable one also survives a power cut.
const (
	Quick   Durability = false
	Durable Durability = true
)

const (
	formatVersion = 2
	draftSuffix   = ".new"
	pollInterval  = 2 * time.Millisecond
)

// Folder reads and replaces whole files. A file that cannot be read is an error: it is not empty.
type Folder struct {
	Path string
	turn chan struct{} // Goroutines queue here, since polling for the lock would starve some.
}

// New touches no file. The path is absolute, or empty if the device has nowhere to keep its state.
func New(path string) *Folder { return &Folder{path, make(chan struct{}, 1)} }

// IsUsable is false without a path, and for another user's folder: this process's files would lock
// the owner out.
func (f *Folder) IsUsable() bool { return f.Path != "" && !isAnothers(f.pathOf(Secret)) }

// Create makes the folder, for its owner alone, unless it exists.
func (f *Folder) Create() error { return os.MkdirAll(f.Path, 0o700) }

// Has reports whether the file is known to exist.
func (f *Folder) Has(name string) bool {
	if f.Path == "" {
		return false
	}
	_, err := os.Stat(f.pathOf(name))
	return err == nil
}

// Locked runs work while other goroutines and processes are kept out. It gives up if the lock stays
// taken for longer than patience.
func (f *Folder) Locked(ctx context.Context, patience time.Duration, work func() error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("the lock in %s is taken", f.Path))
	defer cancel()
	if !f.takeTurn(ctx) {
		return context.Cause(ctx)
	}
	defer func() { <-f.turn }()
	file, err := os.OpenFile(f.pathOf(lock), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	for {
		if isLocked, err := tryLock(file); err != nil {
			return err
		} else if isLocked {
			defer unlock(file)
			return work()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pollInterval):
		}
	}
}

// takeTurn takes a free turn even if ctx is done already.
func (f *Folder) takeTurn(ctx context.Context) bool {
	select {
	case f.turn <- struct{}{}:
		return true
	default:
	}
	select {
	case f.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// Read returns nil if there is no such file.
func (f *Folder) Read(name string) ([]byte, error) {
	content, err := os.ReadFile(f.pathOf(name))
	return content, unlessMissing(err)
}

// Write replaces the file in one step.
func (f *Folder) Write(name string, content []byte, durability Durability) error {
	path := f.pathOf(name)
	file, err := os.OpenFile(path+draftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil && durability == Durable {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil || durability == Quick {
		return err
	}
	return f.Sync()
}

// Sync makes the renames and removals so far survive a power cut.
func (f *Folder) Sync() error {
	if runtime.GOOS == "windows" { // It cannot sync a folder, and logs a rename by itself.
		return nil
	}
	names, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer names.Close()
	return names.Sync()
}

// Remove deletes the file, if it exists, and what an interrupted write left of it.
func (f *Folder) Remove(name string) error {
	path := f.pathOf(name)
	return errors.Join(unlessMissing(os.Remove(path)), unlessMissing(os.Remove(path+draftSuffix)))
}

// ReadJSON returns an error for a file that cannot be read, or that a later version wrote. For a
// missing or damaged file, it is the document that holds the error.
func (f *Folder) ReadJSON(name string) (document.Node, error) {
	content, err := f.Read(name)
	root := document.Parse(content)
	version := document.Float(root.Key("format_version"))
	if version > formatVersion {
		err = fmt.Errorf("%s is from a later version of this library", f.pathOf(name))
	}
	root.Require(version == 1 || version == formatVersion, "of a known format")
	return root, err
}

// WriteJSON adds the format's version to content, and writes it.
func (f *Folder) WriteJSON(name string, content map[string]any, durability Durability) error {
	content["format_version"] = formatVersion
	text, err := json.Marshal(content)
	if err != nil {
		return err
	}
	return f.Write(name, text, durability)
}

func (f *Folder) pathOf(name string) string { return filepath.Join(f.Path, name) }

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

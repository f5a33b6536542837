package hushtally

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/delivery"
	"hushtally.example/hushtally/internal/device"
)

// mistake is a fault in the app or in this library. Its text quotes no value.
type mistake string

func (m mistake) Error() string { return string(m) }

// harmlessly runs work, and logs and returns its problem. No panic gets past it.
func (t *Telemetry) harmlessly(work func() error) (problem error) {
	if t == nil || t.store == nil {
		return nil
	}
	defer func() {
		if cause := recover(); cause != nil {
			problem = mistake(fmt.Sprintf("telemetry failed with a %T", cause)) // Its text may hold a value.
		}
		t.sayTrouble(problem)
		if own, isMistake := errors.AsType[mistake](problem); isMistake {
			problem = own
			t.log(slog.LevelWarn, own.Error())
		} else if errors.Is(problem, device.ErrNotEnabled) {
			problem = nil
		} else if problem != nil {
			t.log(slog.LevelInfo, "telemetry has to wait: "+problem.Error())
		}
	}()
	return work()
}

// sayTrouble prints a failure of the disk or the lock. Every other problem has a line of its own.
func (t *Telemetry) sayTrouble(problem error) {
	_, isMistake := errors.AsType[mistake](problem)
	isStopped := errors.Is(problem, context.Canceled) || errors.Is(problem, context.DeadlineExceeded)
	if problem != nil && !isMistake && !isStopped && !errors.Is(problem, device.ErrNotEnabled) && !delivery.IsFailure(problem) {
		t.debug.Say(debug.Trouble, problem)
	}
}

// strictly also passes the problem to Options.Strict.
func (t *Telemetry) strictly(work func() error) {
	if problem := t.harmlessly(work); problem != nil && t.options.Strict != nil {
		t.options.Strict(fmt.Errorf("hushtally: %w", problem))
	}
}

func (t *Telemetry) log(level slog.Level, message string) {
	defer func() { recover() }() // A panic in a background flush would end the app.
	// A logger that records would otherwise wait for itself, or be called without end.
	if t.options.Logger != nil && t.isLogging.CompareAndSwap(false, true) {
		defer t.isLogging.Store(false)
		t.options.Logger.Log(context.Background(), level, "hushtally: "+message)
	}
}

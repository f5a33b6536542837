// Package delivery runs one flush's exchange with the collector or the relay: which metrics have
// ended, then each batch in turn.
package delivery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"

	"hushtally.example/hushtally/internal/collector"
	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/document"
)

// refusal is an answer that ends the flush.
type refusal collector.Answer

func (r refusal) Error() string { return fmt.Sprint("the collector's answer was ", r.Status) }

// IsFailure reports whether the error is the network's or the server's, and not the device's.
func IsFailure(err error) bool {
	_, isRefusal := errors.AsType[refusal](err)
	return isRefusal || errors.Is(err, collector.ErrNetwork)
}

func causeOf(failure error) any {
	if refused, isRefusal := errors.AsType[refusal](failure); isRefusal {
		return refused.Status
	}
	return strings.TrimPrefix(debug.Cause(failure), collector.ErrNetwork.Error()+": ")
}

type delivery struct {
	*Attempt
	outbox  device.Outbox
	address collector.Address
}

// Deliver sends until nothing is left or something fails, and counts the reports in the attempt.
func (a *Attempt) Deliver(ctx context.Context, outbox device.Outbox, address collector.Address) error {
	if proceed, err := outbox.Begin(ctx); err != nil || !proceed {
		return err
	}
	d := delivery{a, outbox, address}
	err := d.ask(ctx)
	for hasPosted := true; err == nil && hasPosted; {
		hasPosted, err = d.postNext(ctx)
	}
	if IsFailure(err) {
		outbox.Debug.Say(debug.Undelivered, causeOf(err))
	}
	var refused refusal
	switch {
	case err == nil:
		return outbox.Succeed(ctx)
	case errors.As(err, &refused), errors.Is(err, collector.ErrNetwork) && ctx.Err() == nil:
		return errors.Join(err, outbox.Fail(context.WithoutCancel(ctx), refused.RetryAfter))
	}
	return err
}

func (d delivery) connect(ctx context.Context) (*collector.Connection, error) {
	defer d.awaitNetwork()()
	return d.address.Connect(ctx)
}

func (d delivery) ask(ctx context.Context) error {
	if shouldAsk, err := d.outbox.ShouldAsk(ctx); err != nil || !shouldAsk {
		return err
	}
	connection, err := d.connect(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	if isClaimed, err := d.outbox.ClaimQuestion(ctx); err != nil || !isClaimed {
		return err
	}
	heard := d.awaitNetwork()
	answer, err := connection.Get(ctx, d.address.Ended)
	heard()
	root := document.Parse(answer.Body)
	ended := device.ReadEnded(root)
	if err != nil || answer.Status != http.StatusOK || root.Err() != nil {
		return nil // Anything but a valid 200 is no answer.
	}
	return d.outbox.NoteEnded(ctx, ended)
}

func (d delivery) postNext(ctx context.Context) (hasPosted bool, err error) {
	if hasWork, err := d.outbox.HasWork(ctx); err != nil || !hasWork {
		return false, err
	}
	connection, err := d.connect(ctx)
	if err != nil {
		return false, err
	}
	defer connection.Close()
	// Only now can a report leave, so only now is it made and counted.
	batch, err := d.outbox.NextBatch(ctx)
	if err != nil || batch == nil {
		return false, err
	}
	heard := d.awaitNetwork()
	answer, err := connection.Post(ctx, d.address.Reports, batch.Body)
	heard()
	if err != nil {
		return false, err
	}

	isTooLarge := answer.Status == http.StatusRequestEntityTooLarge
	if isTooLarge { // Its parts cannot be sent apart: an earlier attempt may have been stored.
		d.outbox.Log(slog.LevelWarn, "a batch is dropped, because the collector refuses it as too large")
	} else if answer.Status/100 != 2 || answer.IsWebPage { // such as a network's login page
		return false, refusal(answer)
	}
	isRemoved, err := d.outbox.Remove(context.WithoutCancel(ctx), batch)
	if !isRemoved {
		return true, err
	}
	names, taken := slices.Sorted(maps.Keys(batch.Fingerprints)), []string{}
	if !isTooLarge {
		taken = d.takenOf(names, answer)
	}
	d.delivered.Add(int64(len(taken)))
	for _, name := range names {
		if slices.Contains(taken, name) {
			d.outbox.Debug.Say(debug.Delivered, name)
		} else {
			d.outbox.Debug.Say(debug.Lost, name)
		}
	}
	return true, nil
}

// takenOf also logs each part that a relay refused. A refusal must change nothing on the device.
func (d delivery) takenOf(names []string, answer collector.Answer) (taken []string) {
	if d.outbox.Relay == nil {
		return names
	}
	root := document.Parse(answer.Body)
	listed, _ := root.Key("taken").Any().([]any)
	refused, _ := root.Key("refused").Any().(map[string]any)
	for _, name := range names {
		if slices.Contains(listed, any(name)) {
			taken = append(taken, name)
		}
		if given, isRefused := refused[name]; isRefused {
			reason, _ := given.(string)
			if reason == "" || len(reason) > 40 || strings.Trim(reason, "abcdefghijklmnopqrstuvwxyz_") != "" {
				reason = "no reason"
			}
			d.outbox.Log(slog.LevelWarn, "the relay refused "+name+": "+reason)
		}
	}
	return taken
}

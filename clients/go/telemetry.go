// Package hushtally is private telemetry for Go apps. It holds the values that an app records,
// randomizes them on the device, and sends one report for each metric in each window to a hushtally
// collector or relay.
//
// Nothing is stored or sent before [Telemetry.Enable], or while DO_NOT_TRACK is set. True values wait
// on the device, in a file that only its owner can read, until they are reported or, if lasting, replaced.
//
// With HUSHTALLY_DEBUG=1, the library says on standard error what was recorded, when it is sent, and
// whether the server accepts it. Those lines show true values.
package hushtally

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"hushtally.example/hushtally/internal/collector"
	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/delivery"
	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
)

// DefaultMaxWait keeps the delay of an exit under one second.
const DefaultMaxWait = 800 * time.Millisecond

// Options adjusts a [Telemetry]. The zero value of each field is its default.
type Options struct {
	// Logger gets the app's mistakes as warnings, and trouble with the disk or the network at level
	// Info. No message quotes a value, and one that arises while another is being logged is dropped.
	// Without a Logger, nothing is logged.
	Logger *slog.Logger

	// Strict is for tests. A call that is given a bad value or an unknown metric, or that fails to
	// store, passes the error to it before returning. A flush never calls it.
	Strict func(error)

	// SeparateMetrics sends every report in a batch and a connection of its own. A relay gets one post anyway.
	SeparateMetrics bool

	// MaxWait is how long Flush waits on a network that gives no answer. Zero means [DefaultMaxWait].
	MaxWait time.Duration

	// Clock stands in for [time.Now]. It is called from several goroutines.
	Clock func() time.Time
}

// Telemetry holds an app's values and reports them. Goroutines may share one, and processes may
// share its folder.
//
// No method panics, unless [Options.Strict] does or it is [ForTests]. A nil *Telemetry does nothing, so an app may go on
// after an error from [New].
type Telemetry struct {
	options  Options
	manifest manifest.Manifest
	store    store
	device   *device.Device // the store, or nil in a Telemetry for tests
	address  collector.Address
	debug    *debug.Printer // nil without HUSHTALLY_DEBUG

	isLogging atomic.Bool

	mutex    sync.Mutex // guards the fields below
	attempt  *delivery.Attempt
	checked  chan struct{} // nil until the check starts, and closed once it has ended
	isClosed bool
}

// store keeps the consent and the values.
type store interface {
	Enabled() bool
	IsUnasked() bool
	IsOutdated() (bool, error)
	Enable() error
	Disable() (isRemoved bool, err error)
	SetSegment(*manifest.Metric, string) error
	Record(*manifest.Metric, device.Change) error
	Pending(device.Show) error
	Close() error
}

// NewForApp returns an error if the manifest, the URL or the app's name is unusable. It stores nothing.
//
// manifestText is what `hushtally manifest` prints, and url is the collector's, such as
// https://example.org/v1/reports. A relayed manifest holds its own URL, and url must then be empty. The
// device keeps its state in this user's folder for the app. For a user without a home,
// nothing is stored or sent. options may be nil.
func NewForApp(manifestText []byte, url, app string, options *Options) (*Telemetry, error) {
	path, err := folder.LocateApp(app)
	return open(manifestText, url, path, err, options)
}

// New is [NewForApp] with a folder in place of the app's name. The folder must last between runs and
// belong to this app alone. A leading ~ stands for the home folder. With a relative path, nothing is
// stored or sent, and under [Options.Strict] it is an error.
func New(manifestText []byte, url, path string, options *Options) (*Telemetry, error) {
	path, err := folder.Locate(path)
	return open(manifestText, url, path, err, options)
}

func open(manifestText []byte, url, path string, pathErr error, options *Options) (*Telemetry, error) {
	t := &Telemetry{}
	if options != nil {
		t.options = *options
	}
	t.options.MaxWait = cmp.Or(t.options.MaxWait, DefaultMaxWait)
	if errors.Is(pathErr, folder.ErrNoHome) {
		t.log(slog.LevelInfo, "nothing is stored or sent: "+pathErr.Error())
		pathErr = nil
	} else if errors.Is(pathErr, folder.ErrRelative) && t.options.Strict == nil {
		t.log(slog.LevelWarn, "nothing is stored or sent: "+pathErr.Error())
		pathErr = nil
	}
	known, manifestErr := manifest.Read(manifestText)
	address, addressErr := addressFor(known, url)
	if err := cmp.Or(manifestErr, addressErr, pathErr); err != nil {
		return nil, fmt.Errorf("hushtally: %w", err)
	}
	if device.IsSwitchedOn("HUSHTALLY_DEBUG") {
		var shownPath any
		if path != "" {
			shownPath = path
		}
		t.debug = new(debug.Printer)
		t.debug.Say(debug.On, debug.Quote(shownPath), collector.WithoutQuery(address.Reports))
	}
	t.address, t.device = address, &device.Device{
		Manifest: known, Folder: folder.New(path), SeparateMetrics: t.options.SeparateMetrics, Clock: t.options.Clock,
		Log: t.log, Debug: t.debug,
	}
	t.manifest, t.store = known, t.device
	return t, nil
}

func addressFor(known manifest.Manifest, url string) (collector.Address, error) {
	switch {
	case known.Relay == nil && url == "":
		return collector.Address{}, errors.New("the manifest has no relay, so pass the collector's URL")
	case known.Relay == nil:
		return collector.NewAddress(url)
	case url != "":
		return collector.Address{}, errors.New("a relayed manifest holds its own URL, so pass an empty one")
	}
	return known.Relay.Address, nil
}

// Pending is what the device holds for one metric.
type Pending struct {
	// Value is the true value, or nil if there is none or it was bad. It is a string, a float64, a
	// []string for a set, or a map[string]any for a table. Show it only to the person.
	Value any

	// Segment is what the next report says in the clear, or empty.
	Segment string

	// Epsilon is the local epsilon of one report.
	Epsilon float64

	// LifetimeEpsilon bounds all the reports of an unchanged value. It is nil if nothing does.
	LifetimeEpsilon *float64
}

// Pending returns what is held for each metric, by name, to show to the person.
func (t *Telemetry) Pending() map[string]Pending {
	all := map[string]Pending{}
	t.strictly(func() error {
		return t.store.Pending(func(metric *manifest.Metric, value any, segment string) {
			pending := Pending{Value: value, Segment: segment, Epsilon: metric.Epsilon}
			if metric.LifetimeEpsilon != nil {
				pending.LifetimeEpsilon = new(*metric.LifetimeEpsilon)
			}
			all[metric.Name] = pending
		})
	})
	return all
}

package debug

// Line is a format whose words are the same in every client.
type Line string

// The state of the device.
const (
	On         Line = "debug is on, with the state in %v; only a flush sends, to %v"
	DoNotTrack Line = "nothing is stored or sent, and the server is not checked: unset DO_NOT_TRACK"
	NoFolder   Line = "nothing is stored or sent, and the server is not checked: give the app's name, or an absolute folder of this user"
	Unasked    Line = "nothing is stored or sent, and the server is not checked: ask for consent, and call enable"
	Declined   Line = "nothing is stored or sent, and the server is not checked: consent was declined, until enable is called"
	OtherRoute Line = "nothing is sent, and the server is not checked: consent was for another route; ask again, and call enable"
	Trouble    Line = "the state cannot be used (%v); check the folder"
)

// What a call recorded.
const (
	Recorded  Line = "%v: recorded %v"
	NotStored Line = "%v: did not store %v"
	Segment   Line = "%v: the segment is %v"
	NoMetric  Line = "there is no metric %v; the nearest is %v"
	BadValue  Line = "%v: bad value %v; give %v"
	BadCall   Line = "%v: %v does not fit this metric; see its entry in the manifest"
)

// When a metric is sent, or why not.
const (
	Outdated   Line = "%v: not sent, because consent is outdated; ask again, and call enable"
	Early      Line = "%v: not sent before its start, at %v"
	Over       Line = "%v: not sent, because it has ended"
	NoSegment  Line = "%v: not sent without a segment; set one of %v"
	Begun      Line = "%v: a first flush only begins its period, and drops earlier events; it is sent by the first flush from %v"
	NotChosen  Line = "%v: one_in skips this window on this device; it is sent by the first flush from %v"
	Used       Line = "%v: has had its turn in this window; it is sent by the first flush from %v"
	Empty      Line = "%v: optional, and not sent until it is recorded"
	Due        Line = "%v: due now"
	BackingOff Line = "backing off after a failure; reports wait for the first flush from %v"
)

// What became of a report.
const (
	Delivered   Line = "%v: delivered"
	Lost        Line = "%v: refused by the server, and dropped"
	Undelivered Line = "not delivered (%v); a later flush tries again"
)

// What the check found.
const (
	Reached        Line = "reached the %v at %v"
	Unreachable    Line = "cannot reach %v (%v); start the server, or correct the host and port"
	TLS            Line = "no TLS with %v (%v); check the certificate, and whether the server speaks https"
	Proxy          Line = "cannot reach %v through the proxy (%v); check the proxy's settings, or no_proxy"
	NotFound       Line = "nothing is at %v (404); correct the path or the project, or upgrade the server"
	Stranger       Line = "no hushtally %v answers at %v (%v); correct the address, or see the server's log"
	Clock          Line = "this clock says %v and the server's %v; set the wrong one, or reports may be refused"
	UnknownVerdict Line = "%v: the server's verdict is unknown; upgrade this library"
)

// Verdicts has the line for each verdict that a server may give on a metric.
var Verdicts = map[string]Line{
	"accepted":          "%v: the server accepts it",
	"unknown_metric":    "%v: the server does not know it; restart the server with it, or export the manifest again",
	"other_fingerprint": "%v: the server has another definition; export the manifest again",
	"other_windows":     "%v: the server has other windows; export the manifest again",
	"unknown_segments":  "%v: the server lacks some of its segments; restart the server with them, or export the manifest again",
	"not_started":       "%v: the server refuses it until its start",
	"ended":             "%v: the server has ended it; remove it from the app",
	"relayed":           "%v: the server takes it only through a relay; export the manifest again",
	"other_key":         "%v: the server has another key; export the manifest again",
	"too_little_cover":  "%v: the relay adds less cover than the manifest asks; export the manifest again",
	"no_terms":          "%v: the relay has no terms yet; run hushtally init",
}

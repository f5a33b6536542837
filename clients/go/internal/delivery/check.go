package delivery

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"hushtally.example/hushtally/internal/collector"
	"hushtally.example/hushtally/internal/debug"
	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/document"
	"hushtally.example/hushtally/internal/manifest"
)

const (
	checkTimeout = 5 * time.Second
	largestSkew  = 300 // in seconds
	latestTime   = 1e11
)

var proxyStatuses = []int{http.StatusProxyAuthRequired, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

// Check asks the server whether it would accept each metric, and prints what it finds. It sends only
// what the manifest holds, and reads no state but the consent.
func Check(asker *device.Device, address collector.Address) error {
	question, err := questionFor(asker.Manifest)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	var hasTLSFailed atomic.Bool
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		TLSHandshakeDone: func(_ tls.ConnectionState, err error) { hasTLSFailed.Store(err != nil && ctx.Err() == nil) },
	})
	var answer collector.Answer
	connection, err := address.Connect(traced)
	if err == nil {
		defer connection.Close()
		if !asker.Enabled() { // The person has withdrawn while it was connecting.
			asker.SayOff()
			return nil
		}
		answer, err = connection.Ask(ctx, address.Check, question)
	}
	switch say, url := asker.Debug.Say, collector.WithoutQuery(address.Check); {
	case err != nil && hasTLSFailed.Load():
		say(debug.TLS, url, causeOf(err))
	case err != nil && address.HasProxy():
		say(debug.Proxy, url, causeOf(err))
	case err != nil:
		say(debug.Unreachable, url, causeOf(err))
	case address.HasProxy() && slices.Contains(proxyStatuses, answer.Status):
		say(debug.Proxy, url, answer.Status)
	case answer.Status == http.StatusNotFound:
		say(debug.NotFound, url)
	default:
		sayVerdicts(asker, url, answer)
	}
	return nil
}

func questionFor(known manifest.Manifest) ([]byte, error) {
	metrics := map[string]any{}
	for _, metric := range known.Metrics {
		entry := map[string]any{
			"fingerprint": metric.Fingerprint, "start": metric.Start, "window": metric.Window, "segments": metric.Segments.Listed,
		}
		if known.Relay != nil {
			entry["cells"], entry["sigma"] = metric.Cells, metric.Sigma
		}
		metrics[metric.Name] = entry
	}
	question := map[string]any{"metrics": metrics}
	if known.Relay != nil {
		question["public_key"] = known.Relay.PublicKey
	}
	return json.Marshal(question)
}

func sayVerdicts(asker *device.Device, url string, answer collector.Answer) {
	say, server := asker.Debug.Say, "collector"
	if asker.Relay != nil {
		server = "relay"
	}
	root := document.Parse(answer.Body)
	serverTime := document.Float(root.Key("time"))
	verdicts := document.Map(root.Key("metrics"), document.Node.Any)
	isExpected := document.Text(root.Key("server")) == server && 0 <= serverTime && serverTime < latestTime
	if answer.Status != http.StatusOK || root.Err() != nil || !isExpected {
		say(debug.Stranger, server, url, answer.Status)
		return
	}
	say(debug.Reached, server, url)
	if now := asker.Now(); math.Abs(now-serverTime) > largestSkew {
		say(debug.Clock, debug.Time(now), debug.Time(serverTime))
	}
	for _, metric := range asker.Metrics {
		verdict, _ := verdicts[metric.Name].(string)
		line, isKnown := debug.Verdicts[verdict]
		if !isKnown {
			line = debug.UnknownVerdict
		}
		say(line, metric.Name)
	}
}

package manifest

import (
	"encoding/base64"
	"math"

	"hushtally.example/hushtally/internal/collector"
	"hushtally.example/hushtally/internal/document"
	"hushtally.example/hushtally/internal/envelope"
)

const (
	mostPaddedItems = 64
	largestEpsilon  = 1e6
)

// Route says who gets a device's answers, in the manifest's own text. Its zero value is a collector.
type Route struct {
	URL       string `json:"url"`
	PublicKey string `json:"public_key"`
}

// Budget bounds what the operator learns through a relay in Per seconds.
type Budget struct {
	Epsilon float64 `json:"epsilon"`
	Delta   float64 `json:"delta"`
	Per     int64   `json:"per"`
}

// Relay is what a relayed manifest pins.
type Relay struct {
	Route
	Budget  Budget
	Address collector.Address
	Key     envelope.Key
}

// Route returns the relay's, if there is one.
func (m Manifest) Route() Route {
	if m.Relay == nil {
		return Route{}
	}
	return m.Relay.Route
}

// ReadRoute reads a relay's route, which is never a collector's.
func ReadRoute(node document.Node) Route {
	route := Route{document.Text(node.Key("url")), document.Text(node.Key("public_key"))}
	node.Key("url").Require(route.URL != "", "a URL")
	return route
}

func readRelay(node document.Node) *Relay {
	node.RequireOnly([]string{"url", "public_key", "budget"}, known)
	relay, budget := &Relay{Route: ReadRoute(node)}, node.Key("budget")
	var ok bool
	relay.Address, ok = collector.NewRelayAddress(relay.URL)
	node.Key("url").Require(ok, "https, or http on loopback, without a user, a query or a fragment")

	point, _ := base64.StdEncoding.DecodeString(relay.PublicKey)
	key, err := envelope.NewKey(point)
	isExact := len(relay.PublicKey) == base64.StdEncoding.EncodedLen(len(point))
	node.Key("public_key").Require(err == nil && isExact, "an uncompressed point of P-256 in base64")
	relay.Key = key

	budget.RequireOnly([]string{"epsilon", "delta", "per"}, known)
	relay.Budget = Budget{positive(budget.Key("epsilon")), positive(budget.Key("delta")), wholeWithin(budget.Key("per"), 1, 1<<53)}
	budget.Key("delta").Require(relay.Budget.Delta < 1, "below 1")
	budget.Key("epsilon").Require(relay.Budget.Epsilon <= largestEpsilon, "a million or less")
	return relay
}

// readRelayed takes the place of readParameters.
func readRelayed(m *Metric, entry document.Node) {
	given, p := entry.Key("parameters"), &m.Parameters
	p.LocalEpsilon, m.Sigma = positive(given.Key("local_epsilon")), positive(entry.Key("sigma"))
	switch {
	case m.Mechanism == "randomized_response" && (m.Kind == Choice || m.Kind == Table && len(m.Fields) > 0):
		m.Cells = m.Combinations()
	case m.Mechanism == "histogram" && m.Kind == Number:
		p.Edges = document.List(given.Key("edges"), document.Float)
		given.Key("edges").Require(len(p.Edges) >= 2, "two numbers or more")
		m.Cells = m.buckets(p.Edges)
	case m.Mechanism == "padded_set" && m.Kind == Set && len(m.Values.Listed) > 0:
		p.MaxItems = int(wholeWithin(given.Key("max_items"), 1, mostPaddedItems))
		m.Cells = len(m.Values.Listed) + p.MaxItems
	default:
		entry.Key("mechanism").Require(false, "one that can be relayed with this kind and these values")
	}
	entry.Key("cells").Require(document.Whole(entry.Key("cells")) == int64(m.Cells), "what the values give")
	entry.Key("optional").Require(!m.Optional, "false")
	entry.Key("epsilon").Require(!IsOver(m.envelopes()*p.LocalEpsilon, m.Epsilon), "at least what its envelopes spend")
}

func (m *Metric) envelopes() float64 { return float64(max(m.Parameters.MaxItems, 1)) }

// EnvelopesIn returns the most that a device sends in so many seconds.
func (m *Metric) EnvelopesIn(seconds int64) float64 {
	return float64((seconds+m.Window-1)/m.Window) * m.envelopes()
}

func positive(node document.Node) float64 {
	number := document.Float(node)
	node.Require(number > 0, "above 0")
	return number
}

// covers reports whether the cover that the metrics demand keeps all their deliveries within the budget.
func (b Budget) covers(metrics Metrics) bool {
	rho := 0.0
	for _, metric := range metrics {
		rho += metric.EnvelopesIn(b.Per) / (2 * metric.Sigma * metric.Sigma)
	}
	return b.epsilonOf(rho) <= b.Epsilon*(1+1e-6)
}

// ChangedEpsilon is the bound for a changed value, which costs twice the rho that the budget allows.
func (b Budget) ChangedEpsilon() float64 {
	low, high := 0.0, b.Epsilon+40
	for range 64 {
		if middle := (low + high) / 2; b.epsilonOf(middle) <= b.Epsilon {
			low = middle
		} else {
			high = middle
		}
	}
	return b.epsilonOf(2 * high)
}

func (b Budget) epsilonOf(rho float64) float64 {
	// Every order gives a true bound. The least is where its slope changes sign.
	low, order := 1.0, 1/b.Delta
	for range 64 {
		if middle := math.Sqrt(low) * math.Sqrt(order); rho*(middle-1)*(middle-1)+math.Log(b.Delta*middle) > 0 {
			order = middle
		} else {
			low = middle
		}
	}
	return order*rho + math.Log(1-1/order) - math.Log(b.Delta*order)/(order-1)
}

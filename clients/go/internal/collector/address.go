// Package collector makes requests to a collector or a relay, each on a connection of its own.
package collector

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const reportsRoute = "/v1/reports"

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Address says where reports go, where to ask which metrics have ended, and where to check a manifest.
type Address struct {
	Reports, Ended, Check string
	parsed                *url.URL
	hostAndPort           string
	isRelay               bool
}

// NewAddress takes the URL of a collector's /v1/reports, or of the collector itself.
func NewAddress(text string) (Address, error) {
	bad := errors.New("the URL is not a collector's; write https://HOST/v1/reports, in ASCII and without a user or a password")
	parsed, err := url.Parse(text)
	if err != nil || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Address{}, bad
	}
	defaultPort, isWeb := defaultPorts[parsed.Scheme]
	port := cmp.Or(parsed.Port(), defaultPort)
	number, err := strconv.ParseUint(port, 10, 16)
	if !isWeb || err != nil || number == 0 || parsed.Hostname() == "" || parsed.User != nil {
		return Address{}, bad
	}
	origin, path, query := parsed.Scheme+"://"+parsed.Host, strings.TrimRight(parsed.EscapedPath(), "/"), ""
	if parsed.RawQuery != "" {
		query = "?" + parsed.RawQuery
	}
	return Address{
		Reports:     origin + cmp.Or(path, reportsRoute) + query,
		Ended:       origin + strings.TrimSuffix(path, reportsRoute) + "/v1/ended" + query,
		Check:       origin + strings.TrimSuffix(path, reportsRoute) + "/v1/check" + query,
		parsed:      parsed,
		hostAndPort: net.JoinHostPort(parsed.Hostname(), port),
	}, nil
}

// NewRelayAddress takes a project's URL at a relay. Without TLS, the operator could listen on the way.
func NewRelayAddress(text string) (address Address, ok bool) {
	address, err := NewAddress(text)
	if err != nil || strings.ContainsAny(text, "?#") {
		return Address{}, false
	}
	project := strings.TrimRight(text, "/")
	address.Reports, address.Ended, address.Check = project+"/v1/envelopes", project+"/v1/ended", project+"/v1/check"
	address.isRelay = true
	host := address.parsed.Hostname()
	numeric, _ := netip.ParseAddr(host)
	isLoopback := strings.EqualFold(host, "localhost") || host == "::1" || numeric.Is4() && numeric.IsLoopback()
	return address, address.parsed.Scheme == "https" || isLoopback
}

// WithoutQuery makes one of an address's URLs fit to print, since a query may hold a token.
func WithoutQuery(url string) string {
	bare, _, _ := strings.Cut(url, "?")
	return bare
}

// Host returns the host and any port, as the URL writes them.
func (a Address) Host() string { return a.parsed.Host }

package collector

import (
	"cmp"
	"errors"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
)

// proxy returns nil for a direct connection.
//
// http.ProxyFromEnvironment would not do. It ignores all_proxy and goes round a proxy that is
// misspelled, and so would show an address that the person chose to hide.
func (a Address) proxy() (*url.URL, error) {
	named := cmp.Or(variable(a.parsed.Scheme+"_proxy"), variable("all_proxy"))
	if named == "" || slices.ContainsFunc(strings.Split(variable("no_proxy"), ","), a.matches) {
		return nil, nil
	}
	if !strings.Contains(named, "://") {
		named = "http://" + named
	}
	proxy, err := url.Parse(named)
	if err != nil || proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return nil, errors.New("the system's proxy is not an http, https or socks5 URL")
	}
	return proxy, nil
}

// HasProxy reports whether a proxy is set for this address, even an unusable one.
func (a Address) HasProxy() bool {
	proxy, err := a.proxy()
	return proxy != nil || err != nil
}

// matches reports whether one entry of no_proxy covers the collector.
func (a Address) matches(entry string) bool {
	entry = strings.ToLower(strings.TrimSpace(entry))
	if network, err := netip.ParsePrefix(entry); err == nil {
		address, _ := netip.ParseAddr(a.parsed.Hostname())
		return network.Contains(address)
	}
	domain := "." + strings.TrimLeft(entry, "*.")
	isWithin := func(host string) bool { return strings.HasSuffix("."+strings.ToLower(host), domain) }
	return entry == "*" || domain != "." && (isWithin(a.parsed.Hostname()) || isWithin(a.hostAndPort))
}

func variable(name string) string {
	value := os.Getenv(name)
	// In a CGI program, HTTP_PROXY comes from a request's header.
	if value == "" && (name != "http_proxy" || os.Getenv("REQUEST_METHOD") == "") {
		value = os.Getenv(strings.ToUpper(name))
	}
	return strings.TrimSpace(value)
}

package collector

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"
)

const (
	timeout       = 10 * time.Second
	longestAnswer = 1 << 20
	protobuf      = "application/x-protobuf"
)

// ErrNetwork marks an error as the lack of a connection, or of a whole answer.
var ErrNetwork = errors.New("the collector cannot be reached")

// Answer is what the collector, or something in its place, replied.
type Answer struct {
	Status     int
	IsWebPage  bool
	RetryAfter float64 // in seconds
	Body       []byte  // not for a collector's batch; nil if it was cut short
}

// Connection takes one request. It follows no redirect, and sends no header that differs between
// devices.
type Connection struct {
	client  *http.ClientConn
	isRelay bool
}

// Connect returns once a request could leave, so that a caller can tell a device that is offline
// from a lost answer.
func (a Address) Connect(ctx context.Context) (*Connection, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	proxy, err := a.proxy()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNetwork, err)
	}
	// The app's own transport would not do: it may add headers, and resume TLS sessions.
	transport := &http.Transport{
		Proxy:                  http.ProxyURL(proxy),
		ProxyConnectHeader:     anonymousHeader(),
		DisableCompression:     true,
		MaxResponseHeaderBytes: longestAnswer,
		Protocols:              new(http.Protocols),
	}
	transport.Protocols.SetHTTP1(true)
	client, err := transport.NewClientConn(ctx, a.parsed.Scheme, a.hostAndPort)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNetwork, err)
	}
	return &Connection{client, a.isRelay}, nil
}

// Get fetches the URL, with up to 1 MiB of its body.
func (c *Connection) Get(ctx context.Context, url string) (Answer, error) {
	return c.request(ctx, http.MethodGet, url, "", nil)
}

// Post sends a serialized batch, or a relay's post.
func (c *Connection) Post(ctx context.Context, url string, batch []byte) (Answer, error) {
	return c.request(ctx, http.MethodPost, url, protobuf, batch)
}

// Ask posts JSON, and fetches up to 1 MiB of the answer.
func (c *Connection) Ask(ctx context.Context, url string, question []byte) (Answer, error) {
	return c.request(ctx, http.MethodPost, url, "application/json", question)
}

// Close hangs up.
func (c *Connection) Close() { c.client.Close() }

func (c *Connection) request(ctx context.Context, method, url, contentType string, body []byte) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	request.Header, request.Close = anonymousHeader(), true
	if method == http.MethodPost {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.client.RoundTrip(request)
	if err != nil {
		return Answer{}, fmt.Errorf("%w: %w", ErrNetwork, err)
	}
	defer response.Body.Close()

	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	// A date gives 0, and too many digits give the largest number.
	retryAfter, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
	answer := Answer{Status: response.StatusCode, IsWebPage: mediaType == "text/html", RetryAfter: float64(retryAfter)}
	if contentType != protobuf || c.isRelay {
		if body, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer)); err == nil {
			answer.Body = body
		}
	}
	return answer, nil
}

// anonymousHeader has an empty User-Agent, which net/http then leaves out.
func anonymousHeader() http.Header { return http.Header{"User-Agent": {""}} }

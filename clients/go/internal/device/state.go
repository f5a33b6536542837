package device

import (
	"encoding/hex"
	"maps"
	"slices"

	"hushtally.example/hushtally/internal/document"
	"hushtally.example/hushtally/internal/folder"
	"hushtally.example/hushtally/internal/manifest"
)

const (
	mostSpans = 32
	// The clock may have been set back since the lost reports. With no limit, damage under a clock
	// that is years ahead would silence the device for years.
	doubtedSeconds = 30 * 86400
)

// Batch is a collector's batch or a relay's post, and has been counted. Every attempt sends the same bytes.
type Batch struct {
	Body         []byte
	Fingerprints map[string]int64 // one for each report, by metric
	expires      int64
	route        manifest.Route
}

// span is the first and the last of a run of report times.
type span = [2]int64

// state is what a device must never forget. It is loaded, changed and saved under the lock.
type state struct {
	secret            []byte
	used              map[string][]span    // by metric, in ascending order
	segments          map[string][2]string // by metric: what its next report carries, and what is in force
	periods           map[string]bool      // the metrics whose period has begun
	apartUntil        int64                // until then, a shared batch would show an earlier answer
	lostAt            *int64               // when damage was found
	queue             []Batch
	ended             map[string][]int64
	askedAt           *int64
	isAnswered        bool // whether ended answers the last question
	failures          int64
	failedAt, retryAt float64
}

func newState(secret []byte) *state {
	return &state{
		secret: secret, used: map[string][]span{}, segments: map[string][2]string{}, periods: map[string]bool{}, ended: map[string][]int64{},
	}
}

// readState is of no use if root.Err is set afterwards.
func readState(root document.Node, secret []byte, metrics manifest.Metrics) *state {
	s := &state{
		secret:     secret,
		periods:    map[string]bool{},
		used:       document.Map(root.Key("used"), readSpans),
		segments:   document.Map(root.Key("segments"), func(n document.Node) [2]string { return readPair(n, document.Text) }),
		lostAt:     document.Nullable(root.Key("lost_at"), document.Whole),
		queue:      document.List(root.Key("queue"), readBatch),
		ended:      ReadEnded(root),
		askedAt:    document.Nullable(root.Key("asked_at"), document.Whole),
		isAnswered: root.Key("is_answered").Any() == true,
		failures:   document.Whole(root.Key("failures")),
		failedAt:   document.Float(root.Key("failed_at")),
		retryAt:    document.Float(root.Key("retry_at")),
	}
	if root.Has("posts") {
		s.queue = append(s.queue, document.List(root.Key("posts"), readPost)...)
	}
	if isFormat1(root) { // It has no periods. A metric counts as begun unless it is known to be new.
		for _, metric := range metrics {
			if _, isUsed := s.used[metric.Name]; !metric.Lasting && (isUsed || metric.Optional || len(s.used) == 0) {
				s.periods[metric.Name] = true
			}
		}
		return s
	}
	for _, name := range document.List(root.Key("periods"), document.Text) {
		s.periods[name] = true
	}
	s.apartUntil = document.Whole(root.Key("apart_until"))
	return s
}

func isFormat1(root document.Node) bool { return document.Float(root.Key("format_version")) == 1 }

// clone shares the slices: any change to one of them changes its length, or replaces it.
func (s *state) clone() *state {
	copied := *s
	copied.used, copied.segments, copied.periods = maps.Clone(s.used), maps.Clone(s.segments), maps.Clone(s.periods)
	return &copied
}

// ReadEnded reads the fingerprints that have ended, by metric.
func ReadEnded(root document.Node) map[string][]int64 {
	return document.Map(root.Key("ended"), func(n document.Node) []int64 { return document.List(n, document.Whole) })
}

func readSpans(list document.Node) []span {
	return sorted(document.List(list, func(n document.Node) span { return readPair(n, document.Whole) }))
}

func readPair[T any](list document.Node, read func(document.Node) T) (pair [2]T) {
	items := document.List(list, read)
	list.Require(len(items) == len(pair), "a pair")
	copy(pair[:], items)
	return pair
}

func readBatch(saved document.Node) Batch {
	body, err := hex.DecodeString(document.Text(saved.Key("body")))
	saved.Require(err == nil, "in hex")
	return Batch{body, document.Map(saved.Key("fingerprints"), document.Whole), document.Whole(saved.Key("expires")), manifest.Route{}}
}

func readPost(saved document.Node) Batch {
	post := readBatch(saved)
	post.route = manifest.ReadRoute(saved)
	return post
}

func (s *state) save(files *folder.Folder) error {
	// Posts have a key of their own, so that no library can take one for a collector's batch.
	queue, posts := []any{}, []any{}
	for _, batch := range s.queue {
		entry := map[string]any{"body": hex.EncodeToString(batch.Body), "fingerprints": batch.Fingerprints, "expires": batch.expires}
		if batch.route == (manifest.Route{}) {
			queue = append(queue, entry)
		} else {
			entry["url"], entry["public_key"] = batch.route.URL, batch.route.PublicKey
			posts = append(posts, entry)
		}
	}
	saved := map[string]any{
		"used":        s.used,
		"segments":    s.segments,
		"periods":     append([]string{}, slices.Sorted(maps.Keys(s.periods))...),
		"apart_until": s.apartUntil,
		"lost_at":     s.lostAt,
		"queue":       queue,
		"ended":       s.ended,
		"asked_at":    s.askedAt,
		"is_answered": s.isAnswered,
		"failures":    s.failures,
		"failed_at":   s.failedAt,
		"retry_at":    s.retryAt,
	}
	if len(posts) > 0 {
		saved["posts"] = posts
	}
	return files.WriteJSON(folder.State, saved, folder.Durable)
}

func (s *state) saveSecret(files *folder.Folder) error {
	return files.Write(folder.Secret, hex.AppendEncode(nil, s.secret), folder.Durable)
}

// setSegment reports whether anything changed.
func (s *state) setSegment(name, segment string) bool {
	before, wasSet := s.segments[name]
	period := segment
	if wasSet { // The period keeps its segment, or "1.4" after an upgrade would mean "crashed".
		period = before[0]
	}
	s.segments[name] = [2]string{period, segment}
	return !wasSet || before[1] != segment
}

// sentSegment returns what the next report carries, and whether the server would take that.
func (s *state) sentSegment(metric *manifest.Metric) (string, bool) {
	if len(metric.Segments.Listed) == 0 {
		return "", true
	}
	segment := s.segments[metric.Name][0]
	if metric.Lasting { // It has no period.
		segment = s.segments[metric.Name][1]
	}
	if listed, ok := metric.Segments.Find(segment); ok {
		return listed, true
	}
	if metric.OtherSegment == nil {
		return "", false
	}
	return *metric.OtherSegment, true
}

func (s *state) beginPeriod(metric *manifest.Metric) {
	s.periods[metric.Name] = true
	if pair, ok := s.segments[metric.Name]; ok {
		s.segments[metric.Name] = [2]string{pair[1], pair[1]}
	}
}

func (s *state) isEnded(metric *manifest.Metric) bool {
	return slices.Contains(s.ended[metric.Name], int64(metric.Fingerprint))
}

// isWanted reports whether the server could still count any report of the batch.
func (s *state) isWanted(batch Batch, now float64) bool {
	for name, fingerprint := range batch.Fingerprints {
		if !slices.Contains(s.ended[name], fingerprint) {
			return now < float64(batch.expires)
		}
	}
	return false
}

// hasUsed goes by overlap, in case an earlier manifest laid its windows differently.
func (s *state) hasUsed(metric *manifest.Metric, window int64) bool {
	overlaps := func(used span) bool { return used[0] < window+metric.Window && window <= used[1] }
	return slices.ContainsFunc(s.used[metric.Name], overlaps) ||
		s.lostAt != nil && overlaps(span{*s.lostAt - doubtedSeconds, *s.lostAt})
}

// use counts a report. To stay small, it joins the closest spans, and their gap counts as full.
// One cut-off would not do: a clock that ran ahead would move it into the future.
func (s *state) use(name string, window int64) {
	spans := sorted(append(slices.Clone(s.used[name]), span{window, window}))
	gap := func(at int) int64 { return spans[at+1][0] - spans[at][1] }
	for len(spans) > mostSpans {
		closest := -1
		for at := range len(spans) - 1 {
			// The gap after the present window holds the windows to come.
			if spans[at][1] != window && (closest < 0 || gap(at) < gap(closest)) {
				closest = at
			}
		}
		spans[closest][1] = max(spans[closest][1], spans[closest+1][1])
		spans = slices.Delete(spans, closest+1, closest+2)
	}
	s.used[name] = spans
}

func sorted(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return slices.Compare(a[:], b[:]) })
	return spans
}

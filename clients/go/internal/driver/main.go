// Driver lets the conformance suite and `hushtally audit --client` drive the library by lines of JSON.
package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"

	"hushtally.example/hushtally"
	"hushtally.example/hushtally/internal/coins"
	"hushtally.example/hushtally/internal/device"
	"hushtally.example/hushtally/internal/envelope"
	"hushtally.example/hushtally/internal/hashing"
	"hushtally.example/hushtally/internal/manifest"
	"hushtally.example/hushtally/internal/randomizers"
	"hushtally.example/hushtally/internal/wire"
)

type hexBytes []byte

func (h *hexBytes) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(nil, text)
	return err
}

// optional tells a missing value from null.
type optional json.RawMessage

func (o *optional) UnmarshalJSON(text []byte) error {
	*o = bytes.Clone(text)
	return nil
}

func (o optional) or(missing any) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(o))
	decoder.UseNumber() // A number may be too large for a float64.
	if decoder.Decode(&value) != nil {
		return missing
	}
	return value
}

// request has the fields of every operation.
type request struct {
	Op, Text, Metric, Purpose, Key, URL, Folder string
	App                                         *string
	Value                                       optional
	Count, Cohort, Buckets, Cell                int
	Window                                      int64
	Fingerprint                                 uint32
	Secret, Bytes, ID                           hexBytes
	Now                                         float64
	SeparateMetrics                             bool `json:"separate_metrics"`
	ForTests                                    bool `json:"for_tests"`
	Times                                       []float64
	Calls                                       []request
	Reports                                     []struct {
		wire.Report
		Bits hexBytes
	}
}

var errNoMetric = errors.New("the manifest has no such metric")

type object = map[string]any

type driver struct {
	text      []byte
	metrics   manifest.Metrics
	relay     *manifest.Relay
	now       atomic.Pointer[time.Time]
	telemetry *hushtally.Telemetry
	mistake   error // in the present request, to a Telemetry for tests
}

func main() {
	var d driver
	lines, output := bufio.NewScanner(os.Stdin), json.NewEncoder(os.Stdout)
	lines.Buffer(nil, math.MaxInt32)
	for lines.Scan() {
		answer, err := d.answer(lines.Bytes())
		if err != nil {
			answer = object{"error": err.Error()}
		}
		if output.Encode(answer) != nil {
			return
		}
	}
}

func (d *driver) answer(line []byte) (object, error) {
	var r request
	if err := json.Unmarshal(line, &r); err != nil {
		return nil, err
	}
	switch r.Op {
	case "manifest":
		known, err := manifest.Read([]byte(r.Text))
		if err == nil {
			d.text, d.metrics, d.relay = []byte(r.Text), known.Metrics, known.Relay
		}
		return object{}, err
	case "randomize":
		return d.randomize(r)
	case "seal":
		return d.seal(r)
	case "chosen":
		return d.chosen(r)
	case "hash":
		return object{"hash": hashing.Bucket(r.Bytes, r.Cohort, r.Buckets)}, nil
	case "remembered":
		numbers := []int64{}
		for _, number := range hashing.NewMemory(r.Secret, r.Metric, r.Fingerprint).Coins(r.Purpose, r.Key).Uniforms(r.Count) {
			numbers = append(numbers, int64(number*(1<<53)))
		}
		return object{"numbers": numbers}, nil
	case "encode":
		var reports [][]byte
		for _, each := range r.Reports {
			each.Report.Bits = each.Bits
			reports = append(reports, each.Bytes())
		}
		return batch(reports, r.ID), nil
	case "clock":
		d.now.Store(new(time.UnixMicro(int64(math.Round(r.Now * 1e6)))))
		return object{}, nil
	case "open":
		d.telemetry.Close()
		if r.ForTests {
			d.telemetry = hushtally.ForTests(d.text, func(err error) { d.mistake = err })
			return object{}, nil
		}
		options := hushtally.Options{SeparateMetrics: r.SeparateMetrics, MaxWait: 30 * time.Second, Clock: d.clock}
		var err error
		if r.App != nil {
			d.telemetry, err = hushtally.NewForApp(d.text, r.URL, *r.App, &options)
		} else {
			d.telemetry, err = hushtally.New(d.text, r.URL, r.Folder, &options)
		}
		return object{}, err
	}
	d.mistake = nil
	answer, err := d.call(r)
	return answer, cmp.Or(err, d.mistake)
}

func (d *driver) call(r request) (object, error) {
	if d.telemetry == nil {
		return nil, fmt.Errorf("%q is not an operation, or needs an earlier open", r.Op)
	}
	switch r.Op {
	case "enable":
		d.telemetry.Enable()
	case "disable":
		d.telemetry.Disable()
	case "segment":
		d.telemetry.Segment(r.Metric, r.Value.or(nil))
	case "set":
		d.telemetry.Set(r.Metric, r.Value.or(nil))
	case "add":
		d.telemetry.Add(r.Metric, r.Value.or(nil))
	case "sample":
		d.telemetry.Sample(r.Metric, r.Value.or(nil))
	case "count":
		d.telemetry.Count(r.Metric, r.Value.or(1))
	case "recorded":
		return object{"value": d.telemetry.Recorded(r.Metric)}, nil
	case "flush":
		return object{"delivered": d.telemetry.Flush(context.Background())}, nil
	case "flush_in_background":
		d.telemetry.FlushInBackground()
	case "flush_during":
		d.telemetry.FlushInBackground()
		for _, each := range r.Calls {
			if _, err := d.call(each); err != nil {
				return nil, err
			}
		}
		d.telemetry.Flush(context.Background())
	case "pending":
		t := d.telemetry
		return object{"enabled": t.Enabled(), "consent": t.Consent(), "notice": t.Notice(), "pending": d.pending()}, nil
	default:
		return nil, fmt.Errorf("%q is not an operation", r.Op)
	}
	return object{}, nil
}

func (d *driver) randomize(r request) (object, error) {
	metric := d.metrics.Find(r.Metric)
	if metric == nil {
		return nil, errNoMetric
	}
	var reports [][]byte
	value := r.Value.or(nil)
	for range r.Count {
		secret := r.Secret
		if secret == nil {
			secret = coins.Fresh.Bytes(32)
		}
		payload := randomizers.Randomize(metric, value, secret)
		reports = append(reports, wire.Report{Metric: metric.Name, Fingerprint: metric.Fingerprint, Payload: payload}.Bytes())
	}
	return batch(reports, coins.Fresh.Bytes(16)), nil
}

func (d *driver) seal(r request) (object, error) {
	metric := d.metrics.Find(r.Metric)
	if metric == nil || d.relay == nil {
		return nil, errNoMetric
	}
	sealed, err := envelope.Seal([]int{r.Cell}, d.relay.Key, metric.Name, metric.Fingerprint, r.Window)
	if err != nil {
		return nil, err
	}
	return object{"envelope": hex.EncodeToString(sealed[0])}, nil
}

func (d *driver) chosen(r request) (object, error) {
	metric := d.metrics.Find(r.Metric)
	if metric == nil {
		return nil, errNoMetric
	}
	chosen := []bool{}
	for _, now := range r.Times {
		chosen = append(chosen, device.IsChosen(metric, now, r.Secret))
	}
	return object{"chosen": chosen}, nil
}

func (d *driver) pending() object {
	all := object{}
	for name, each := range d.telemetry.Pending() {
		entry := object{"value": each.Value, "segment": nil, "epsilon": each.Epsilon, "lifetime_epsilon": each.LifetimeEpsilon}
		if each.Segment != "" {
			entry["segment"] = each.Segment
		}
		all[name] = entry
	}
	return all
}

func (d *driver) clock() time.Time {
	if now := d.now.Load(); now != nil {
		return *now
	}
	return time.Now()
}

func batch(reports [][]byte, id []byte) object {
	return object{"batch": hex.EncodeToString(wire.Batch(reports, id))}
}

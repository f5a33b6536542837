package manifest

import (
	"math"
	"slices"

	"hushtally.example/hushtally/internal/document"
)

// Parameters holds the keys of every mechanism. Those of other mechanisms than the metric's are zero.
type Parameters struct {
	LocalEpsilon, Maximum, Gamma, F, P, Q                float64
	SubsetSize, Cohorts, Buckets, MaxItems, MaxLength    int
	GroupSize, Groups, BucketSubsetSize, GroupSubsetSize int
	Rows, Columns, Steps, D, Bits, Hashes                int
	Edges                                                []float64
	Hash                                                 string
}

// readParameters also checks that the mechanism takes the metric's kind, and that its sizes fit.
func readParameters(m *Metric, entry document.Node) Parameters {
	given := entry.Key("parameters")
	within := func(key string, lowest, highest int) int {
		return int(wholeWithin(given.Key(key), int64(lowest), int64(highest)))
	}
	size := func(key string) int { return within(key, 1, math.MaxInt32) }
	probability := func(key string) float64 {
		number := document.Float(given.Key(key))
		given.Key(key).Require(0 <= number && number <= 1, "a probability")
		return number
	}
	takes := func(kinds ...Kind) {
		entry.Key("kind").Require(slices.Contains(kinds, m.Kind), "one that this version of the library knows for "+m.Mechanism)
	}

	var p Parameters
	switch m.Mechanism {
	case "randomized_response", "unary_encoding":
		takes(Choice, Table)
	case "subset_selection":
		takes(Choice, Table)
		p.SubsetSize = within("subset_size", 1, m.Combinations())
	case "histogram":
		takes(Number)
		p.Edges = document.List(given.Key("edges"), document.Float)
		p.GroupSize, p.Groups = size("group_size"), size("groups")
		p.Buckets = m.buckets(p.Edges)
		p.BucketSubsetSize = within("bucket_subset_size", 1, p.Buckets)
		p.GroupSubsetSize = within("group_subset_size", 1, p.Groups)
	case "sampled_flags":
		takes(Set)
	case "local_hashing":
		takes(Text, Choice)
		p.Cohorts, p.Buckets = size("cohorts"), size("buckets")
	case "set_hashing":
		takes(Set)
		p.Cohorts, p.Buckets = size("cohorts"), size("buckets")
		p.MaxItems = within("max_items", 1, p.Buckets)
	case "heavy_hitters":
		takes(Text)
		p.Cohorts, p.Buckets, p.MaxLength = size("cohorts"), size("buckets"), size("max_length")
	case "count_mean_sketch", "hadamard_sketch":
		takes(Text, Choice)
		p.Rows, p.Columns = size("rows"), size("columns")
	case "one_bit_mean":
		takes(Number)
		p.Maximum, p.Steps, p.Gamma = document.Float(given.Key("maximum")), size("steps"), probability("gamma")
	case "d_bit_flip":
		takes(Number)
		p.Buckets = size("buckets")
		p.D = within("d", 1, p.Buckets)
	case "rappor":
		takes(Text, Choice, Table)
		p.F, p.P, p.Q = probability("f"), probability("p"), probability("q")
		p.Bits, p.Hashes, p.Cohorts = size("bits"), size("hashes"), size("cohorts")
		p.Hash = document.Text(given.Key("hash"))
		return p
	default:
		entry.Key("mechanism").Require(false, known)
	}
	p.LocalEpsilon = document.Float(given.Key("local_epsilon"))
	return p
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.stream.IntStream;

/**
 * The mechanisms of docs/wire-format.md. Each turns one valid value into a report's fields. Every
 * draw asks for the outcome that hides the value, so that rounding can only add noise.
 */
final class Randomizer {
  private final Metric metric;
  private final Object value;
  private final Memory memory;
  private final Coins coins;

  private Randomizer(Metric metric, Object value, Memory memory) {
    this.metric = metric;
    this.value = value;
    this.memory = memory;
    boolean remembers = metric.isLasting && !metric.mechanism.hasItsOwnMemory();
    coins = remembers ? memory.coins("lasting", key()) : Coins.FRESH;
  }

  /** One report's fields. Whatever is held, they are valid and meet the metric's epsilon. */
  static Payload randomize(Metric metric, Object held, byte[] secret) {
    Memory memory = new Memory(secret, metric.name, metric.fingerprint);
    // A new stand-in for each report would show that a lasting value is bad.
    Coins standIn = metric.isLasting ? memory.coins("stand-in", "") : Coins.FRESH;
    return new Randomizer(metric, Values.reported(metric, held, standIn), memory).payload();
  }

  /** What a lasting value's coins depend on. Values that count as the same share it. */
  private String key() {
    switch (metric.kind) {
      case NUMBER:
        return Integer.toString(bucket());
      case SET:
        StringJoiner items = new StringJoiner(Metric.JOINER);
        JsonText.list(value).forEach(item -> items.add(Choices.normalText(item)));
        return items.toString();
      case TEXT:
        return (String) value;
      default:
        return Integer.toString(position());
    }
  }

  private Payload payload() {
    switch (metric.mechanism) {
      case RANDOMIZED_RESPONSE:
        return new Payload().index(respond(position(), metric.positions()));
      case UNARY_ENCODING:
        return unaryEncoding();
      case SUBSET_SELECTION:
        return subset(position(), metric.positions(), whole("subset_size"));
      case HISTOGRAM:
        return metric.cells > 0
            ? new Payload().index(respond(bucket(), metric.cells))
            : histogram();
      case PADDED_SET:
        return paddedSet();
      case SAMPLED_FLAGS:
        return sampledFlags();
      case LOCAL_HASHING:
        return hashedResponse(bytes(value), below(whole("cohorts")));
      case SET_HASHING:
        return setHashing();
      case HEAVY_HITTERS:
        return heavyHitters();
      case COUNT_MEAN_SKETCH:
        return countMeanSketch();
      case HADAMARD_SKETCH:
        return hadamardSketch();
      case ONE_BIT_MEAN:
        return oneBitMean();
      case D_BIT_FLIP:
        return bitFlip();
      case RAPPOR:
        return rappor();
      default:
        throw new IllegalStateException("there is no randomizer for " + metric.mechanism);
    }
  }

  private int respond(int truth, int choices) {
    if (chance((choices - 1) / (odds() + choices - 1))) {
      return (truth + 1 + below(choices - 1)) % choices;
    }
    return truth;
  }

  private Payload subset(int truth, int choices, int size) {
    boolean misses = chance((choices - size) / (size * odds() + choices - size));
    BitSet chosen = new BitSet(choices);
    for (int other : coins.distinctBelow(choices - 1, misses ? size : size - 1)) {
      chosen.set(other < truth ? other : other + 1);
    }
    chosen.set(truth, !misses);
    return new Payload().indexes(chosen.stream().toArray());
  }

  private Payload unaryEncoding() {
    int truth = position();
    double rate = flipRate(epsilon());
    double[] drawn = coins.uniforms(metric.positions());
    return new Payload().bits(drawn.length, at -> drawn[at] < (at == truth ? 0.5 : rate));
  }

  private Payload histogram() {
    if (below(2) == 0) {
      return subset(bucket(), metric.buckets(), whole("bucket_subset_size"));
    }
    int groups = whole("groups");
    int group = value.equals(Metric.NO_NUMBER) ? groups - 1 : bucket() / whole("group_size");
    return subset(group, groups, whole("group_subset_size")).cohort(1);
  }

  private int bucket() {
    if (value.equals(Metric.NO_NUMBER)) {
      return edges().size() - 1;
    }
    int bucket = 0;
    for (Object inner : edges().subList(1, edges().size() - 1)) {
      bucket += JsonText.number(inner) <= (Double) value ? 1 : 0;
    }
    return bucket;
  }

  private List<?> edges() {
    return JsonText.list(metric.parameter("edges"));
  }

  /** Always max_items cells, all different: the cover hides no more than one in a cell. */
  private Payload paddedSet() {
    int[] held =
        JsonText.list(value).stream().mapToInt(metric.values.listed::indexOf).sorted().toArray();
    BitSet kept = new BitSet();
    for (int at : coins.distinctBelow(held.length, Math.min(held.length, whole("max_items")))) {
      kept.set(held[at]);
    }
    BitSet sent = new BitSet();
    for (int cell : padded(kept)) {
      sent.set(respond(cell, metric.cells));
    }
    return new Payload().indexes(padded(sent));
  }

  private int[] padded(BitSet cells) {
    for (int pad = metric.values.size(); cells.cardinality() < whole("max_items"); pad++) {
      cells.set(pad);
    }
    return cells.stream().toArray();
  }

  private Payload sampledFlags() {
    int index = below(metric.values.size());
    boolean isHeld = JsonText.list(value).contains(metric.values.listed.get(index));
    return new Payload().index(index).bit(isHeld ^ chance(flipRate(epsilon())));
  }

  private Payload hashedResponse(byte[] hashed, int cohort) {
    int buckets = whole("buckets");
    int truth = Hashing.bucketOf(hashed, cohort, buckets);
    return new Payload().cohort(cohort).index(respond(truth, buckets));
  }

  private Payload setHashing() {
    List<?> items = JsonText.list(value);
    int most = whole("max_items");
    int buckets = whole("buckets");
    int[] kept = coins.distinctBelow(items.size(), Math.min(items.size(), most));
    int cohort = below(whole("cohorts"));
    // Two items in one bucket must not make it twice as likely.
    BitSet distinct = new BitSet(buckets);
    for (int at : kept) {
      distinct.set(Hashing.bucketOf(bytes(items.get(at)), cohort, buckets));
    }
    int[] hit = distinct.stream().toArray();
    int spare = buckets - most;
    double missRate = ((most - hit.length) * odds() + spare) / (most * odds() + spare);
    if (hit.length > 0 && !chance(missRate)) {
      return new Payload().cohort(cohort).index(hit[below(hit.length)]);
    }
    int other = below(buckets - hit.length);
    for (int bucket : hit) {
      other += other >= bucket ? 1 : 0;
    }
    return new Payload().cohort(cohort).index(other);
  }

  private Payload heavyHitters() {
    byte[] text = bytes(value);
    int longest = whole("max_length");
    int kept = Math.min(text.length, longest);
    while (kept < text.length && (text[kept] & 0xc0) == 0x80) { // within a character
      kept--;
    }
    byte[] padded = Arrays.copyOf(text, longest + 1);
    Arrays.fill(padded, kept, padded.length, (byte) (kept == text.length ? 0xff : 0xfe));
    int cohorts = whole("cohorts");
    int cohort = below(longest * cohorts);
    return hashedResponse(Arrays.copyOf(padded, cohort / cohorts + 2), cohort);
  }

  private Payload countMeanSketch() {
    int row = below(whole("rows"));
    double[] drawn = coins.uniforms(whole("columns"));
    int truth = Hashing.bucketOf(bytes(value), row, drawn.length);
    double rate = flipRate(epsilon() / 2);
    return new Payload().cohort(row).bits(drawn.length, at -> (at == truth) ^ (drawn[at] < rate));
  }

  private Payload hadamardSketch() {
    int row = below(whole("rows"));
    int index = below(whole("columns"));
    int column = Hashing.bucketOf(bytes(value), row, whole("columns"));
    boolean isPlus = Integer.bitCount(index & column) % 2 == 0;
    return new Payload().cohort(row).index(index).bit(isPlus ^ chance(flipRate(epsilon())));
  }

  private Payload oneBitMean() {
    double steps = number("steps");
    double alpha = memory.uniforms("alpha", "", 1)[0];
    long point = (long) Math.min((Double) value / number("maximum") * steps + alpha, steps);
    double[] drawn = memory.uniforms("bit", Long.toString(point), 2);
    boolean remembered = (drawn[0] < point / steps) ^ (drawn[1] < flipRate(epsilon()));
    return new Payload().bit(remembered ^ chance(number("gamma")));
  }

  private Payload bitFlip() {
    int buckets = whole("buckets");
    int truth = Math.min((int) ((Double) value * buckets / metric.highest), buckets - 1);
    double[] ranks = memory.uniforms("buckets", "", buckets);
    int[] sampled =
        IntStream.range(0, buckets)
            .boxed()
            .sorted(Comparator.comparingDouble(bucket -> ranks[bucket]))
            .limit(whole("d"))
            .mapToInt(Integer::intValue)
            .sorted()
            .toArray();
    double[] drawn = memory.uniforms("bits", Integer.toString(truth), sampled.length);
    double rate = flipRate(epsilon() / 2);
    return new Payload()
        .indexes(sampled)
        .bits(sampled.length, at -> (sampled[at] == truth) ^ (drawn[at] < rate));
  }

  private Payload rappor() {
    int bits = whole("bits");
    int cohort = (int) (memory.uniforms("cohort", "", 1)[0] * whole("cohorts"));
    BitSet bloom = new BitSet(bits);
    if (metric.kind == Metric.Kind.TEXT) {
      String variant = JsonText.text(metric.parameter("hash"));
      bloom.or(Hashing.bloomBits(text(), cohort, bits, whole("hashes"), variant));
    } else {
      bloom.set(position());
    }
    double[] lasting = memory.uniforms("permanent", text(), bits);
    double[] fresh = coins.uniforms(bits);
    double f = number("f");
    double p = number("p");
    double q = number("q");
    return new Payload()
        .cohort(cohort)
        .bits(bits, at -> fresh[at] < (isPermanentlySet(bloom.get(at), lasting[at], f) ? q : p));
  }

  private static boolean isPermanentlySet(boolean isSet, double coin, double f) {
    return coin < f / 2 || (coin >= f && isSet);
  }

  /** The value's position in its list. A table lists every combination. */
  private int position() {
    if (metric.kind != Metric.Kind.TABLE) {
      return metric.values.listed.indexOf(value);
    }
    int position = 0;
    for (Map.Entry<String, Choices> field : metric.fields.entrySet()) {
      List<String> listed = field.getValue().listed;
      Object chosen = JsonText.object(value).get(field.getKey());
      position = position * listed.size() + listed.indexOf(chosen);
    }
    return position;
  }

  private String text() {
    if (metric.kind != Metric.Kind.TABLE) {
      return (String) value;
    }
    StringJoiner joined = new StringJoiner(Metric.JOINER);
    for (Object field : JsonText.object(value).values()) {
      joined.add((String) field);
    }
    return joined.toString();
  }

  private boolean chance(double probability) {
    return coins.chance(probability);
  }

  private int below(int limit) {
    return coins.below(limit);
  }

  private static byte[] bytes(Object text) {
    return ((String) text).getBytes(UTF_8);
  }

  private static double flipRate(double epsilon) {
    return 1 / (Math.exp(epsilon) + 1);
  }

  private double odds() {
    return Math.exp(epsilon());
  }

  private double epsilon() {
    return number("local_epsilon");
  }

  private double number(String key) {
    return JsonText.number(metric.parameter(key));
  }

  private int whole(String key) {
    return Math.toIntExact(JsonText.whole(metric.parameter(key)));
  }
}

package hushtally.client;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** One question of the manifest that an app ships with. docs/wire-format.md describes its keys. */
final class Metric {
  /** What a metric's values are. */
  enum Kind {
    CHOICE(String.class, "one of its listed strings"),
    TEXT(String.class, "a string"),
    NUMBER(Number.class, "a number"),
    TABLE(Map.class, "a map from its fields to their listed strings"),
    SET(List.class, "items that are strings, hold no |, and are listed if it has a list");

    final Class<?> type; // in JSON
    final String wanted;

    Kind(Class<?> type, String wanted) {
      this.type = type;
      this.wanted = wanted;
    }
  }

  static final String JOINER = "|";
  static final String NO_NUMBER = "none"; // as a histogram's default, it has a bucket of its own
  private static final long YEAR = 365 * 86_400;
  private static final int MOST_PADDED_ITEMS = 64;

  final String name;
  final Mechanism mechanism;
  final Kind kind;
  final long fingerprint;
  final long start;
  final long window;
  final long lateness;
  final double epsilon;
  final Double lifetimeEpsilon; // null if infinite
  final boolean isLasting;
  final boolean isLinkable; // by its remembered noise
  final long oneIn;
  final String description;
  final Choices segments;
  final Choices values;
  final Map<String, Choices> fields = new LinkedHashMap<>();
  final Choices fieldNames;
  final List<String> fixed;
  final boolean hasNone;
  final double lowest;
  final double highest;
  final Object defaultValue;
  final boolean isOptional;
  final int cells; // 0 unless it is relayed
  final double sigma; // the least cover that the device accepts
  private final Long end;
  private final Long possibleValues;
  private final String otherSegment;
  private final Map<String, Object> parameters = new LinkedHashMap<>();

  Metric(String name, Keys entry, boolean isFormat2, boolean isRelayed) {
    this.name = name;
    mechanism = entry.get("mechanism", value -> known(Mechanism.values(), value));
    kind = entry.get("kind", value -> known(Kind.values(), value));
    Keys given = new Keys(entry.get("parameters", JsonText::object), name + ".parameters");
    boolean hasNoGroups = isRelayed && mechanism == Mechanism.HISTOGRAM;
    String[] wanted =
        hasNoGroups ? new String[] {"local_epsilon", "edges"} : mechanism.parameters();
    for (String key : wanted) {
      parameters.put(key, given.get(key, value -> Mechanism.parameter(key, value)));
    }
    fingerprint = entry.get("fingerprint", Keys::whole);
    start = entry.get("start", Keys::whole);
    window = entry.get("window", Keys::count);
    lateness = entry.get("lateness", Keys::whole);
    end = entry.orNull("end", Keys::whole);
    epsilon = entry.get("epsilon", Keys::amount);
    lifetimeEpsilon = entry.orNull("lifetime_epsilon", Keys::amount);
    isLasting = isFormat2 && entry.flag("lasting");
    isLinkable = entry.flag("identifies_device") || isLasting;
    oneIn = isFormat2 ? entry.get("one_in", Keys::count) : 1;
    possibleValues = isFormat2 ? entry.orNull("possible_values", Keys::count) : null;
    description = isFormat2 ? entry.get("description", JsonText::text) : "";
    segments = entry.get("segments", Choices::new);
    otherSegment = entry.orNull("other_segment", JsonText::text);
    values = entry.get("values", Choices::new);
    for (Object each : entry.get("fields", JsonText::list)) {
      Keys field = new Keys(each, name + ".fields");
      fields.put(field.get("name", JsonText::text), field.get("values", Choices::new));
    }
    fieldNames = new Choices(new ArrayList<>(fields.keySet()));
    List<Double> range = entry.orNull("range", value -> JsonText.pair(value, JsonText::number));
    lowest = range == null ? 0 : range.get(0);
    highest = range == null ? 0 : range.get(1);
    hasNone = mechanism == Mechanism.HISTOGRAM && entry.get("default", NO_NUMBER::equals);
    defaultValue =
        entry.orNull("default", value -> hasNone ? value : JsonText.as(kind.type, value));
    isOptional = entry.flag("optional");
    fixed = isFormat2 ? entry.get("fixed", this::fixedFields) : Collections.emptyList();
    cells = isRelayed ? relayedCells(entry) : 0;
    sigma = isRelayed ? entry.get("sigma", Keys::positive) : 0;
    if (!isRelayed
        && (entry.has("cells") || entry.has("sigma") || mechanism == Mechanism.PADDED_SET)) {
      throw new IllegalArgumentException(name + " needs a relay, and it has none");
    }
    if (isFormat2) {
      entry.refuseUnread();
    }
  }

  /** The number of listed values. A table lists every combination. */
  int positions() {
    int count = kind == Kind.TABLE ? 1 : values.size();
    for (Choices field : fields.values()) {
      count *= field.size();
    }
    return count;
  }

  int buckets() {
    return JsonText.list(parameter("edges")).size() - (hasNone ? 0 : 1);
  }

  /** The most that a device sends in so many seconds. */
  double envelopesIn(long seconds) {
    return (double) ((seconds - 1) / window + 1) * envelopes();
  }

  private long envelopes() {
    return mechanism == Mechanism.PADDED_SET ? JsonText.whole(parameter("max_items")) : 1;
  }

  /** A year can begin and end inside a window, and likewise inside a block of {@code one_in}. */
  double epsilonPerYear() {
    double reports = Math.ceil(YEAR / ((double) window * oneIn)) + 1;
    boolean isCapped = isLasting && possibleValues != null;
    return (isCapped ? Math.min(reports, possibleValues) : reports) * epsilon;
  }

  Object parameter(String key) {
    return parameters.get(key);
  }

  /** The start of the window around this time, even before the metric's start or after its end. */
  long windowAt(double now) {
    return (long) now - Math.floorMod((long) now - start, window);
  }

  boolean hasEnded(double now) {
    return end != null && windowAt(now) >= end;
  }

  /** What a report carries for this segment. Null if the server would take nothing. */
  String sentSegment(Object segment) {
    if (segments.size() == 0) {
      return "";
    }
    String listed = segments.find(segment);
    return listed != null ? listed : otherSegment;
  }

  private int relayedCells(Keys entry) {
    int count = 0;
    if (mechanism == Mechanism.RANDOMIZED_RESPONSE && (kind == Kind.CHOICE || kind == Kind.TABLE)) {
      count = positions();
    } else if (mechanism == Mechanism.HISTOGRAM && kind == Kind.NUMBER) {
      count = buckets() > (hasNone ? 1 : 0) ? buckets() : 0;
    } else if (mechanism == Mechanism.PADDED_SET && kind == Kind.SET && values.size() > 0) {
      count = envelopes() <= MOST_PADDED_ITEMS ? values.size() + (int) envelopes() : 0;
    }
    double each = JsonText.number(parameter("local_epsilon"));
    if (Manifest.isOver(envelopes() * each, epsilon)) {
      throw entry.wrong("epsilon", "its envelopes spend more");
    }
    if (count < 1 || each == 0 || isOptional || (kind == Kind.TABLE && fields.isEmpty())) {
      throw new IllegalArgumentException(name + " cannot be relayed");
    }
    if (entry.get("cells", Keys::whole) != count) {
      throw entry.wrong("cells", "the values give " + count);
    }
    return count;
  }

  private List<String> fixedFields(Object names) {
    List<String> listed = new Choices(names).listed;
    if (!fields.keySet().containsAll(listed)) {
      throw new IllegalArgumentException("a name is not a field");
    }
    return isLasting ? Collections.emptyList() : listed; // which has no periods
  }

  private static <T extends Enum<T>> T known(T[] constants, Object spelling) {
    for (T each : constants) {
      if (each.name().toLowerCase(Locale.ROOT).equals(spelling)) {
        return each;
      }
    }
    throw new IllegalArgumentException(spelling + " needs a later version of hushtally-client");
  }
}

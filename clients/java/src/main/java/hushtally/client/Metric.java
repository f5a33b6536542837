package hushtally.client;

import java.util.ArrayList;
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

  final String name;
  final Mechanism mechanism;
  final Kind kind;
  final long fingerprint;
  final long start;
  final long window;
  final long lateness;
  final double epsilon;
  final Double lifetimeEpsilon; // null if infinite
  final boolean identifiesDevice;
  final Choices segments;
  final Choices values;
  final Map<String, Choices> fields = new LinkedHashMap<>();
  final Choices fieldNames;
  final double lowest;
  final double highest;
  final Object defaultValue;
  final boolean isOptional;
  private final Long end;
  private final String otherSegment;
  private final Map<String, Object> parameters = new LinkedHashMap<>();

  Metric(String name, Keys entry) {
    this.name = name;
    mechanism = entry.get("mechanism", value -> known(Mechanism.values(), value));
    kind = entry.get("kind", value -> known(Kind.values(), value));
    Keys given = new Keys(entry.get("parameters", JsonText::object), name + ".parameters");
    for (String key : mechanism.parameters()) {
      parameters.put(key, given.get(key, value -> Mechanism.parameter(key, value)));
    }
    fingerprint = entry.get("fingerprint", Keys::whole);
    start = entry.get("start", Keys::whole);
    window = entry.get("window", Keys::count);
    lateness = entry.get("lateness", Keys::whole);
    end = entry.orNull("end", Keys::whole);
    epsilon = entry.get("epsilon", Keys::amount);
    lifetimeEpsilon = entry.orNull("lifetime_epsilon", Keys::amount);
    identifiesDevice = entry.flag("identifies_device");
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
    defaultValue = entry.orNull("default", value -> JsonText.as(kind.type, value));
    isOptional = entry.flag("optional");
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

  private static <T extends Enum<T>> T known(T[] constants, Object spelling) {
    for (T each : constants) {
      if (each.name().toLowerCase(Locale.ROOT).equals(spelling)) {
        return each;
      }
    }
    throw new IllegalArgumentException(spelling + " needs a later version of hushtally-client");
  }
}

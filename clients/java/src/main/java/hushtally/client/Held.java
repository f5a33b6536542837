package hushtally.client;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * The true values that wait for their report, with an entry for each metric that was recorded. An
 * entry's {@code value} is null if that was bad, and {@code seen} is how many samples it stands
 * for. {@code next} has a table's fixed fields for the next period, and {@code lasting} marks a
 * setting. An entry is replaced and never changed, so it may be shared.
 */
final class Held {
  private static final double LARGEST_COUNT = 0x1p53;

  final Map<String, Map<String, Object>> entries = new LinkedHashMap<>();
  final List<Consumer<Held>> changes = new ArrayList<>(); // those in it that the file lacks
  Late late = new Late();

  /** A damaged file holds nothing, so its metrics report their defaults. */
  static Held load(Folder folder) throws IOException {
    Held held = new Held();
    Object saved = folder.readJson(Folder.VALUES).get("metrics");
    if (saved instanceof Map) {
      for (Map.Entry<String, Object> each : JsonText.object(saved).entrySet()) {
        if (each.getValue() instanceof Map) {
          held.entries.put(each.getKey(), JsonText.object(each.getValue()));
        }
      }
    }
    return held;
  }

  void save(Folder folder, boolean durable) throws IOException {
    folder.writeJson(Folder.VALUES, JsonText.objectOf("metrics", entries), durable);
  }

  /** Puts in the entries of those metrics that have none. */
  void fillFrom(Map<String, Map<String, Object>> others) {
    others.forEach(entries::putIfAbsent);
  }

  Map<String, Object> entryOf(Metric metric) {
    return entries.getOrDefault(metric.name, Collections.emptyMap());
  }

  /** The latest value, even if it belongs to the next period. */
  Object valueOf(Metric metric) {
    return entryOf(metric).get("value");
  }

  Object valueToReport(Metric metric) {
    return ofPeriod(metric).get("value");
  }

  boolean wasRecorded(Metric metric) {
    return ofPeriod(metric).containsKey("seen");
  }

  /** Of a table, it replaces only the fields that are given. */
  void set(Metric metric, Object value) {
    Map<String, Object> entry = new LinkedHashMap<>(entryOf(metric));
    Object earlier = entry.get("value");
    // The period keeps these, or a crash before an upgrade would be blamed on the new version.
    Map<String, Object> kept = fixedIn(metric, earlier);
    if (value instanceof Map) {
      entry.put("value", overlaid(earlier, value, kept));
    } else {
      entry.put("value", kept.isEmpty() ? value : kept);
    }
    if (!fixedIn(metric, value).isEmpty()) {
      entry.put("next", fixedIn(metric, entry.get("next"), value));
    }
    entry.put("seen", 1L);
    if (metric.isLasting) {
      entry.put("lasting", true);
    }
    entries.put(metric.name, entry);
  }

  void add(Metric metric, List<?> items) {
    Object earlier = Values.read(metric, valueOf(metric)).valid;
    List<Object> all = new ArrayList<>(earlier == null ? items : JsonText.list(earlier));
    all.addAll(items);
    set(metric, Values.united(metric, all));
  }

  /** The total is clamped only in its report, or a range that starts above 1 would inflate it. */
  void count(Metric metric, double amount) {
    Object earlier = valueOf(metric);
    double total = (earlier instanceof Number ? JsonText.number(earlier) : 0) + amount;
    set(metric, Math.max(-LARGEST_COUNT, Math.min(total, LARGEST_COUNT)));
  }

  /** The valid part of the latest value, with a number as it is held. */
  Object shownValue(Metric metric) {
    Object valid = Values.read(metric, valueOf(metric)).valid;
    return valid instanceof Double ? (Object) JsonText.number(valueOf(metric)) : valid;
  }

  void sample(Metric metric, Object value) {
    if (metric.isLasting || !metric.fixed.isEmpty()) {
      set(metric, value);
      return;
    }
    Object saved = entryOf(metric).get("seen");
    long earlier = saved instanceof Long ? Math.max((Long) saved, 0) : 0;
    long seen = Math.min(earlier, Integer.MAX_VALUE - 1) + 1;
    Object kept = Coins.FRESH.below((int) seen) == 0 ? value : valueOf(metric);
    entries.put(metric.name, JsonText.objectOf("value", kept, "seen", seen));
  }

  /** Drops the events. A table's fixed fields stay, with their latest values. */
  void beginPeriod(Metric metric) {
    Map<String, Object> entry = ofPeriod(metric);
    Map<String, Object> fixed = fixedIn(metric, entry.get("value"), entry.get("next"));
    if (fixed.isEmpty()) {
      entries.remove(metric.name);
    } else {
      entries.put(metric.name, JsonText.objectOf("value", fixed));
    }
    if (late.before.replace(metric.name, entryOf(metric)) != null) {
      late.changes.get(metric.name).forEach(change -> change.accept(this));
    }
  }

  private Map<String, Object> ofPeriod(Metric metric) {
    return late.before.getOrDefault(metric.name, entryOf(metric));
  }

  private static Map<String, Object> fixedIn(Metric metric, Object... tables) {
    Map<String, Object> fields = overlaid(tables);
    fields.keySet().retainAll(metric.fixed);
    return fields;
  }

  /** The last table wins for each field. Whatever is not a table has no fields. */
  private static Map<String, Object> overlaid(Object... tables) {
    Map<String, Object> fields = new LinkedHashMap<>();
    for (Object each : tables) {
      if (each instanceof Map) {
        fields.putAll(JsonText.object(each));
      }
    }
    return fields;
  }
}

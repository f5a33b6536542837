package hushtally.client;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** The windows in which each metric has had its report, as spans of report times. */
final class UsedWindows {
  private static final int MOST_SPANS = 32;

  // A span is its first and its last time.
  private final Map<String, List<List<Long>>> spansByMetric = new LinkedHashMap<>();

  void fill(Map<String, Object> saved) {
    for (Map.Entry<String, Object> each : saved.entrySet()) {
      List<List<Long>> spans = new ArrayList<>();
      for (Object span : JsonText.list(each.getValue())) {
        spans.add(JsonText.pair(span, JsonText::whole));
      }
      spansByMetric.put(each.getKey(), spans);
    }
  }

  Object toJson() {
    return spansByMetric;
  }

  /** By overlap, in case an earlier manifest laid its windows differently. */
  static boolean overlaps(Metric metric, long window, long first, long last) {
    return first < window + metric.window && window <= last;
  }

  boolean isOnly(Metric metric, long window) {
    return Collections.singletonList(Arrays.asList(window, window))
        .equals(spansByMetric.get(metric.name));
  }

  boolean has(Metric metric, long window) {
    for (List<Long> span : spansByMetric.getOrDefault(metric.name, Collections.emptyList())) {
      if (overlaps(metric, window, span.get(0), span.get(1))) {
        return true;
      }
    }
    return false;
  }

  /**
   * Counts a report. To stay small, it joins the closest spans, and their gap counts as full. One
   * cut-off would not do: a clock that ran ahead would move it into the future.
   */
  void add(Metric metric, long window) {
    List<List<Long>> spans = spansByMetric.computeIfAbsent(metric.name, name -> new ArrayList<>());
    spans.add(Arrays.asList(window, window));
    spans.sort(Comparator.comparing(span -> span.get(0)));
    while (spans.size() > MOST_SPANS) {
      int closest = 0;
      long shortest = Long.MAX_VALUE;
      for (int at = 0; at + 1 < spans.size(); at++) {
        long last = spans.get(at).get(1);
        long gap = spans.get(at + 1).get(0) - last;
        // The gap after the present window holds the windows to come.
        if (gap < shortest && last != window) {
          closest = at;
          shortest = gap;
        }
      }
      List<Long> joined = spans.get(closest);
      joined.set(1, Math.max(joined.get(1), spans.remove(closest + 1).get(1)));
    }
  }
}

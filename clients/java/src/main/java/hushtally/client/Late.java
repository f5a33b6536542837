package hushtally.client;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;

/**
 * What an app records while its flush runs, and which belongs to the next period. Otherwise the
 * collector could choose a value's period, by the time that it takes to answer. The folder's lock
 * guards it.
 */
final class Late {
  // By metric, the entry without these changes, and each of the changes once, in order.
  final Map<String, Map<String, Object>> before = new HashMap<>();
  final Map<String, Set<Consumer<Held>>> changes = new HashMap<>();

  /** The same change, which notes itself here when it is applied. */
  Consumer<Held> noting(Metric metric, Consumer<Held> change) {
    return held -> {
      before.putIfAbsent(metric.name, held.entryOf(metric));
      changes.computeIfAbsent(metric.name, name -> new LinkedHashSet<>()).add(change);
      change.accept(held);
    };
  }
}

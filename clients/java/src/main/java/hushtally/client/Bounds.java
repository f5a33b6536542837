package hushtally.client;

import static hushtally.client.JsonText.number;
import static hushtally.client.JsonText.objectOf;

import java.io.IOException;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** The bounds that a person agreed to, and which metrics of a later manifest stay within them. */
final class Bounds {
  // What reports can show without noise.
  private static final String[] BEYOND_EPSILON = {"segments", "optional", "linkable"};

  private final Map<String, Object> agreed;

  private Bounds(Map<String, Object> agreed) {
    this.agreed = agreed;
  }

  /** A file that is damaged, or is from a later version, covers nothing. */
  static Bounds load(Folder folder) throws IOException {
    String text = folder.read(Folder.CONSENT);
    try {
      Map<String, Object> agreed = JsonText.parseObject(text == null ? "" : text);
      boolean isKnown = number(agreed.remove("format_version")) == Folder.FORMAT_VERSION;
      return new Bounds(isKnown ? agreed : Collections.emptyMap());
    } catch (IllegalArgumentException damaged) {
      return new Bounds(Collections.emptyMap());
    }
  }

  /** Stores this manifest's bounds as the consent, unless they are stored already. */
  static void store(Folder folder, Manifest manifest) throws IOException {
    Map<String, Object> asked = of(manifest);
    if (!load(folder).agreed.equals(JsonText.parseObject(JsonText.write(asked)))) {
      folder.writeJson(Folder.CONSENT, asked, true);
    }
  }

  static Map<String, Object> of(Manifest manifest) {
    Map<String, Map<String, Object>> metrics = new LinkedHashMap<>();
    double largest = 0;
    for (Metric metric : manifest.metrics.values()) {
      metrics.put(metric.name, ofMetric(metric));
      largest = Math.max(largest, metric.epsilon);
    }
    Map<String, Object> bounds =
        objectOf("device_epsilon", manifest.deviceEpsilon, "epsilon", largest);
    for (String key : BEYOND_EPSILON) {
      boolean anyShows = false;
      for (Map<String, Object> each : metrics.values()) {
        anyShows |= shows(each, key);
      }
      bounds.put(key, anyShows);
    }
    bounds.put("metrics", metrics);
    Relay relay = manifest.relay;
    if (relay != null) {
      Map<String, Object> pinned = new LinkedHashMap<>(relay.route);
      pinned.put(
          "budget", objectOf("epsilon", relay.epsilon, "delta", relay.delta, "per", relay.per));
      bounds.put("relay", pinned);
    }
    return bounds;
  }

  static boolean shows(Map<String, Object> bounds, String key) {
    return Boolean.TRUE.equals(bounds.get(key));
  }

  /** Whether the manifest needs no new consent. */
  boolean cover(Manifest manifest) {
    try {
      return haveRouteOf(manifest)
          && (manifest.relay == null || coverBudget(manifest.relay))
          && isWithin(of(manifest), agreed)
          && !Manifest.isOver(manifest.deviceEpsilon, number(agreed.get("device_epsilon")));
    } catch (IllegalArgumentException damaged) {
      return false;
    }
  }

  /** Whether answers would go to the parties that the person agreed to. */
  boolean haveRouteOf(Manifest manifest) {
    try {
      return agreed.containsKey("relay")
          ? Relay.routeIn(JsonText.object(agreed.get("relay"))).equals(manifest.route())
          : manifest.relay == null;
    } catch (IllegalArgumentException damaged) {
      return false;
    }
  }

  /** Whether this very metric was agreed to, and has become no looser. */
  boolean include(Metric metric) {
    try {
      Map<String, Object> stored =
          JsonText.object(JsonText.object(agreed.get("metrics")).get(metric.name));
      return metric.fingerprint == number(stored.get("fingerprint"))
          && metric.window >= number(stored.get("window"))
          && (metric.cells == 0 || metric.sigma >= number(stored.get("sigma")))
          && isWithin(ofMetric(metric), stored);
    } catch (IllegalArgumentException missingOrDamaged) {
      return false;
    }
  }

  private boolean coverBudget(Relay asked) {
    Map<String, Object> budget =
        JsonText.object(JsonText.object(agreed.get("relay")).get("budget"));
    return !Manifest.isOver(asked.epsilon, number(budget.get("epsilon")))
        && !Manifest.isOver(asked.delta, number(budget.get("delta")))
        && asked.per >= number(budget.get("per"));
  }

  private static Map<String, Object> ofMetric(Metric metric) {
    Map<String, Object> bounds =
        objectOf("fingerprint", metric.fingerprint, "window", metric.window);
    bounds.put("epsilon", metric.epsilon);
    bounds.put("segments", metric.segments.size() > 0);
    bounds.put("optional", metric.isOptional);
    bounds.put("linkable", metric.isLinkable);
    if (metric.cells > 0) {
      bounds.put("sigma", metric.sigma);
    }
    return bounds;
  }

  private static boolean isWithin(Map<String, Object> asked, Map<String, Object> stored) {
    for (String key : BEYOND_EPSILON) {
      if (shows(asked, key) && !shows(stored, key)) {
        return false;
      }
    }
    return !Manifest.isOver(number(asked.get("epsilon")), number(stored.get("epsilon")));
  }
}

package hushtally.client;

import static hushtally.client.JsonText.member;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;

/**
 * What a device must never forget: its secret, used windows, segments and unsent batches. Load,
 * change and save it under the folder's lock.
 */
final class State {
  private static final int SECRET_BYTES = 32;
  // The clock may have been set back since the lost reports. With no limit, damage under a clock
  // that is years ahead would silence the device for years.
  private static final long DOUBTED_SECONDS = 30 * 86_400;

  final byte[] secret;
  final UsedWindows used = new UsedWindows();
  // By metric, the segment that its next report carries, and the one in force.
  final Map<String, List<String>> segments = new LinkedHashMap<>();
  final Set<String> periods = new TreeSet<>(); // the metrics whose period has begun
  final List<Batch> queue = new ArrayList<>();
  final Map<String, List<Long>> ended = new LinkedHashMap<>();
  Long askedAt;
  boolean isAnswered; // whether `ended` answers the last question
  long apartUntil; // until then, a shared batch would show an earlier answer
  long failures;
  double failedAt;
  double retryAt;
  private Long lostAt; // when damage was found

  State(byte[] secret) {
    this.secret = secret;
  }

  /** Stores a new device. */
  static void create(Folder folder) throws IOException {
    State state = new State(Coins.bytes(SECRET_BYTES));
    // The secret goes first: a crash in between then looks like lost counts, which is safe.
    state.saveSecret(folder);
    state.save(folder);
  }

  /**
   * Mends damage, after which the present window counts as full. That has to wait while the clock
   * is before every metric's start, and so cannot be right.
   */
  static State load(Folder folder, double now, Collection<Metric> metrics) throws IOException {
    Map<String, Object> saved = folder.readJson(Folder.STATE);
    byte[] secret = readSecret(folder);
    State state = new State(secret != null ? secret : Coins.bytes(SECRET_BYTES));
    try {
      boolean isFormat1 = JsonText.number(saved.get("format_version")) == 1;
      state.fill(isFormat1 ? fromFormat1(saved, metrics) : saved);
      if (secret != null) {
        if (isFormat1) { // so that an earlier library, which knows no bounds, keeps off
          state.save(folder);
        }
        return state;
      }
    } catch (IllegalArgumentException damaged) {
      state = new State(state.secret);
    }
    if (metrics.stream().allMatch(each -> now < each.start)) {
      throw new IOException(
          "the state in " + folder.path + " is damaged, and the clock is not set");
    }
    Log.fine("the state in " + folder.path + " was damaged; reports wait for the next window");
    if (state.lostAt == null) {
      state.lostAt = (long) now;
    }
    state.save(folder);
    if (secret == null) {
      state.saveSecret(folder);
    }
    return state;
  }

  void save(Folder folder) throws IOException {
    List<Object> batches = new ArrayList<>();
    // Posts have a key of their own, so that no library can take one for a collector's batch.
    List<Object> posts = new ArrayList<>();
    for (Batch each : queue) {
      (each.route.isEmpty() ? batches : posts).add(each.toJson());
    }
    Map<String, Object> saved = new LinkedHashMap<>();
    saved.put("used", used.toJson());
    saved.put("segments", segments);
    saved.put("periods", new ArrayList<>(periods));
    saved.put("apart_until", apartUntil);
    saved.put("lost_at", lostAt);
    saved.put("queue", batches);
    if (!posts.isEmpty()) {
      saved.put("posts", posts);
    }
    saved.put("ended", ended);
    saved.put("asked_at", askedAt);
    saved.put("is_answered", isAnswered);
    saved.put("failures", failures);
    saved.put("failed_at", failedAt);
    saved.put("retry_at", retryAt);
    folder.writeJson(Folder.STATE, saved, true);
  }

  /** Returns whether anything changed. */
  boolean setSegment(String name, String segment) {
    List<String> before = segments.get(name);
    // The period keeps its segment, or "1.4" after an upgrade would mean "crashed".
    segments.put(name, Arrays.asList(before != null ? before.get(0) : segment, segment));
    return !segments.get(name).equals(before);
  }

  /** What the next report carries. Null if the server would take nothing. */
  String sentSegment(Metric metric) {
    List<String> both = segments.get(metric.name);
    return metric.sentSegment(both != null ? both.get(metric.isLasting ? 1 : 0) : "");
  }

  /** A copy, by which to tell whether they have changed. */
  Object periodsAndSegments() {
    return Arrays.asList(new TreeSet<>(periods), new LinkedHashMap<>(segments));
  }

  void beginPeriod(Metric metric) {
    periods.add(metric.name);
    List<String> both = segments.get(metric.name);
    if (both != null) {
      segments.put(metric.name, Arrays.asList(both.get(1), both.get(1)));
    }
  }

  boolean isEnded(String name, long fingerprint) {
    return ended.getOrDefault(name, Collections.emptyList()).contains(fingerprint);
  }

  boolean hasUsed(Metric metric, long window) {
    return used.has(metric, window)
        || (lostAt != null
            && UsedWindows.overlaps(metric, window, lostAt - DOUBTED_SECONDS, lostAt));
  }

  /** Format 1 has no periods. A metric counts as begun unless it is known to be new. */
  private static Map<String, Object> fromFormat1(
      Map<String, Object> saved, Collection<Metric> metrics) {
    Map<String, Object> used = JsonText.object(saved.get("used"));
    List<String> begun = new ArrayList<>();
    for (Metric each : metrics) {
      if (!each.isLasting && (used.containsKey(each.name) || each.isOptional || used.isEmpty())) {
        begun.add(each.name);
      }
    }
    Map<String, Object> converted = new LinkedHashMap<>(saved);
    converted.putAll(JsonText.objectOf("periods", begun, "apart_until", 0));
    return converted;
  }

  private void fill(Map<String, Object> saved) {
    used.fill(JsonText.object(saved.get("used")));
    for (Map.Entry<String, Object> each : JsonText.object(saved.get("segments")).entrySet()) {
      segments.put(each.getKey(), JsonText.pair(each.getValue(), JsonText::text));
    }
    for (Object each : JsonText.list(saved.get("queue"))) {
      queue.add(Batch.fromJson(JsonText.object(each), Collections.emptyMap()));
    }
    for (Object each : JsonText.list(saved.getOrDefault("posts", Collections.emptyList()))) {
      queue.add(Batch.fromJson(JsonText.object(each), Relay.routeIn(JsonText.object(each))));
    }
    for (Object name : JsonText.list(saved.get("periods"))) {
      periods.add(JsonText.text(name));
    }
    apartUntil = JsonText.whole(saved.get("apart_until"));
    ended.putAll(endedIn(saved));
    lostAt = JsonText.wholeOrNull(member(saved, "lost_at"));
    askedAt = JsonText.wholeOrNull(member(saved, "asked_at"));
    isAnswered = Boolean.TRUE.equals(member(saved, "is_answered"));
    failures = JsonText.whole(saved.get("failures"));
    failedAt = JsonText.number(saved.get("failed_at"));
    retryAt = JsonText.number(saved.get("retry_at"));
  }

  /** The ended fingerprints by metric, as the state and the collector both write them. */
  static Map<String, List<Long>> endedIn(Map<String, Object> parent) {
    Map<String, List<Long>> ended = new LinkedHashMap<>();
    for (Map.Entry<String, Object> each : JsonText.object(parent.get("ended")).entrySet()) {
      List<Long> fingerprints = new ArrayList<>();
      for (Object fingerprint : JsonText.list(each.getValue())) {
        fingerprints.add(JsonText.as(Long.class, fingerprint));
      }
      ended.put(each.getKey(), fingerprints);
    }
    return ended;
  }

  private void saveSecret(Folder folder) throws IOException {
    folder.write(Folder.SECRET, Hex.of(secret), true);
  }

  private static byte[] readSecret(Folder folder) throws IOException {
    String text = folder.read(Folder.SECRET);
    try {
      byte[] secret = Hex.bytes(text == null ? "" : text.trim());
      return secret.length == SECRET_BYTES ? secret : null;
    } catch (IllegalArgumentException damaged) {
      return null;
    }
  }
}

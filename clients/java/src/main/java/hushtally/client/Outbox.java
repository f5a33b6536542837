package hushtally.client;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Decides what is sent and when, at one moment. It makes at most one report for each metric and
 * window, and counts it before it can leave. Make one for each step under the device's lock.
 */
final class Outbox {
  private static final int FULL_BATCH_BYTES = 16 << 10;
  private static final long LONGEST_BACKOFF = 3600;
  private static final long LONGEST_RETRY_AFTER = 86_400;

  private final Device device;
  private final double now;
  private final State state;
  private final Schedule schedule;
  private Held held;

  Outbox(Device device, double beganAt, double now) throws IOException {
    this.device = device;
    this.now = now;
    state = device.state(now);
    held = device.held();
    schedule = new Schedule(device, state, beganAt, now);
  }

  /** Whether to use the network now. The attempt counts as failed until it succeeds. */
  boolean begin() throws IOException {
    for (Metric metric : device.metrics.values()) {
      if (state.sentSegment(metric) == null) {
        Log.warning(metric.name + " is not sent, because it lacks a listed segment");
      }
    }
    if (device.debug != null) {
      device.debug.plan(schedule, state, held, now);
    }
    tidy();
    boolean isBackingOff = state.failedAt <= now && now < state.retryAt;
    if (isBackingOff && device.debug != null) {
      device.debug.backingOff(state.retryAt);
    }
    if (isBackingOff || !(shouldAsk() || hasWork())) {
      return false;
    }
    // An app that exits in mid-attempt records no failure, and must still back off.
    backOff(0);
    state.failures++;
    save();
    return true;
  }

  /** Whether to ask which metrics have ended. */
  boolean shouldAsk() {
    Metric shortest = shortest();
    boolean hasAsked =
        state.askedAt != null && shortest.windowAt(state.askedAt) == shortest.windowAt(now);
    boolean mayComeBack = false;
    for (Metric metric : schedule.live) {
      mayComeBack |= state.isEnded(metric.name, metric.fingerprint);
    }
    return !hasAsked && (mayComeBack || !schedule.due(held).isEmpty());
  }

  /** Uses up this window's question. Returns false if another process has. */
  boolean claimQuestion() throws IOException {
    if (!shouldAsk()) {
      return false;
    }
    state.askedAt = (long) now;
    state.isAnswered = false;
    save();
    return true;
  }

  void noteEnded(Map<String, List<Long>> ended) throws IOException {
    state.isAnswered = true;
    Set<String> before = new HashSet<>(state.ended.keySet());
    state.ended.clear();
    for (Metric metric : device.metrics.values()) {
      if (ended.getOrDefault(metric.name, Collections.emptyList()).contains(metric.fingerprint)) {
        state.ended.put(metric.name, Collections.singletonList(metric.fingerprint));
      } else if (before.contains(metric.name) && !metric.isLasting) {
        // It comes back with a new period, and so is missing from this window's batch.
        state.apartUntil = Math.max(state.apartUntil, metric.windowAt(now) + metric.window);
      }
    }
    save();
    tidy();
  }

  boolean hasWork() {
    return queued(state) != null || !sendable().isEmpty();
  }

  /** A batch to retry, or else a new one, or else null. Call it only once connected. */
  Batch nextBatch(boolean separateMetrics) throws IOException {
    if (queued(state) != null) {
      return queued(state);
    }
    tidy(); // another process may have changed the files
    Held before = new Held();
    before.entries.putAll(held.entries);
    Batch batch =
        device.manifest.relay == null ? newBatch(separateMetrics) : newPost(device.manifest.relay);
    // The values go first: a crash in between loses a value, but never reports it twice.
    device.keepOnly(held);
    if (batch != null) {
      state.queue.add(batch);
      try {
        save();
      } catch (IOException error) {
        if (queued(device.state(now)) == null) {
          before.save(device.folder, false);
        }
        throw error;
      }
    }
    return batch;
  }

  /** Returns false if another process has removed the batch already. */
  boolean remove(Batch batch) throws IOException {
    final boolean wasQueued = state.queue.removeIf(each -> Arrays.equals(each.body, batch.body));
    clearFailures();
    return wasQueued;
  }

  void succeed() throws IOException {
    if (state.failures != 0) {
      clearFailures();
    }
  }

  void fail(double retryAfter) throws IOException {
    state.failures = Math.max(state.failures, 1);
    backOff(retryAfter);
    save();
  }

  /** Drops the batches and the events that will never be sent, and begins periods. */
  private void tidy() throws IOException {
    Map<String, Map<String, Object>> before = new LinkedHashMap<>(held.entries);
    before.forEach(
        (name, entry) -> {
          // Another version of the app may share the folder, and still need its lasting values.
          if (!device.metrics.containsKey(name) && !Boolean.TRUE.equals(entry.get("lasting"))) {
            held.entries.remove(name);
          }
        });
    boolean hasChanged = schedule.turnPeriods(held);
    if (!held.entries.equals(before)) {
      device.keepOnly(held);
      held = device.held();
    }
    if (state.queue.removeIf(this::isUseless) || hasChanged) {
      save();
    }
  }

  /**
   * The oldest batch that was made for the manifest's route, if the person agrees to that route.
   */
  private Batch queued(State stored) {
    for (Batch each : stored.queue) {
      if (schedule.isRouteAgreed && each.route.equals(device.manifest.route())) {
        return each;
      }
    }
    return null;
  }

  private boolean isUseless(Batch batch) {
    return now >= batch.expires
        || batch.fingerprints.entrySet().stream()
            .allMatch(each -> state.isEnded(each.getKey(), each.getValue()));
  }

  private List<Metric> sendable() {
    List<Metric> due = schedule.due(held);
    due.removeIf(each -> state.isEnded(each.name, each.fingerprint));
    return due;
  }

  private Batch newBatch(boolean separateMetrics) {
    List<byte[]> reports = new ArrayList<>();
    List<Metric> reported = new ArrayList<>();
    int size = 0;
    // An old answer may be this device's alone, and the gaps in a batch would then mark it.
    boolean showsOldAnswer =
        (!state.ended.isEmpty() && !state.isAnswered) || now < state.apartUntil;
    for (Metric metric : sendable()) {
      // Remembered noise is an identifier, and would link the other reports over time.
      boolean goesAlone = separateMetrics || showsOldAnswer || metric.isLinkable;
      if (goesAlone && !reports.isEmpty()) {
        continue;
      }
      byte[] report =
          Wire.report(
              metric.name,
              metric.fingerprint,
              metric.windowAt(now),
              state.sentSegment(metric),
              randomize(metric));
      reports.add(report);
      size += report.length;
      reported.add(metric);
      if (goesAlone || size >= FULL_BATCH_BYTES) {
        break;
      }
    }
    return counted(reported, Wire.batch(reports, Coins.bytes(16)));
  }

  /** It takes every metric that is due, since the relay parts them. */
  private Batch newPost(Relay relay) {
    List<Metric> due = sendable();
    List<byte[]> parts = new ArrayList<>();
    for (Metric metric : due) {
      long window = metric.windowAt(now);
      List<byte[]> envelopes = relay.seal(metric, window, randomize(metric).cells());
      parts.add(Wire.part(metric, window, state.sentSegment(metric), envelopes));
    }
    return counted(due, Wire.post(Hpke.pointOf(relay.key), parts));
  }

  private Payload randomize(Metric metric) {
    return Randomizer.randomize(metric, held.valueToReport(metric), state.secret);
  }

  /** Uses up the window and the period of each metric in the body. Null if there is none. */
  private Batch counted(List<Metric> metrics, byte[] body) {
    Map<String, Long> fingerprints = new LinkedHashMap<>();
    long expires = 0;
    for (Metric metric : metrics) {
      long window = metric.windowAt(now);
      state.used.add(metric, window);
      if (!metric.isLasting) {
        schedule.beginPeriod(metric, held);
      }
      fingerprints.put(metric.name, metric.fingerprint);
      expires = Math.max(expires, window + metric.window + metric.lateness);
    }
    return metrics.isEmpty()
        ? null
        : new Batch(body, fingerprints, expires, device.manifest.route());
  }

  private void backOff(double retryAfter) {
    double longest =
        Math.min(Math.pow(2, state.failures - 1), Math.min(LONGEST_BACKOFF, shortest().window));
    double wait = state.failures > 0 ? longest * (1 + Coins.FRESH.uniform()) / 2 : 0;
    state.failedAt = now;
    state.retryAt = now + wait + Math.min(retryAfter, LONGEST_RETRY_AFTER);
  }

  private void clearFailures() throws IOException {
    state.failures = 0;
    state.retryAt = 0;
    save();
  }

  private Metric shortest() {
    return Collections.min(device.metrics.values(), (a, b) -> Long.compare(a.window, b.window));
  }

  private void save() throws IOException {
    state.save(device.folder);
  }
}

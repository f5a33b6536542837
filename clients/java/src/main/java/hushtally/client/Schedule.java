package hushtally.client;

import java.io.IOException;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** Which metrics owe a report at one moment of a flush, and whose periods begin without one. */
final class Schedule {
  final List<Metric> agreed = new ArrayList<>();
  final List<Metric> live = new ArrayList<>(); // agreed to, started, and not past their end
  final boolean isRouteAgreed;
  private final Manifest manifest;
  private final State state;
  private final double beganAt;
  private final double now;

  Schedule(Device device, State state, double beganAt, double now) throws IOException {
    this.manifest = device.manifest;
    this.state = state;
    this.beganAt = beganAt;
    this.now = now;
    Bounds bounds = Bounds.load(device.folder);
    isRouteAgreed = bounds.haveRouteOf(manifest);
    boolean coversAll = bounds.cover(manifest);
    for (Metric metric : manifest.metrics.values()) {
      if (coversAll || (isRouteAgreed && bounds.include(metric))) {
        agreed.add(metric);
      }
    }
    for (Metric metric : agreed) {
      if (now >= metric.start && !metric.hasEnded(now)) {
        live.add(metric);
      }
    }
  }

  /** Whether this is the one window of its block in which the device answers. */
  static boolean isChosen(Metric metric, long window, byte[] secret) {
    if (metric.oneIn == 1) {
      return true;
    }
    long number = (window - metric.start) / metric.window;
    String block = Long.toString(Math.floorDiv(number, metric.oneIn));
    // Without the fingerprint, so that an upgrade cannot add a second answer to a block.
    double coin = new Memory(secret, metric.name, 0).uniforms("one_in", block, 1)[0];
    return Math.floorMod(number, metric.oneIn) == (long) (coin * metric.oneIn);
  }

  /** The metrics that owe this window a report, unless the server has ended them. */
  List<Metric> due(Held held) {
    List<Metric> due = new ArrayList<>();
    for (Metric metric : live) {
      if ((metric.isLasting || state.periods.contains(metric.name))
          && isInTime(metric)
          && !state.hasUsed(metric, metric.windowAt(now))
          && isChosen(metric, metric.windowAt(now), state.secret)
          && state.sentSegment(metric) != null
          && (!metric.isOptional || held.wasRecorded(metric))) {
        due.add(metric);
      }
    }
    return due;
  }

  /** Begins the periods that no report will. Returns whether the state has changed. */
  boolean turnPeriods(Held held) {
    final Object before = state.periodsAndSegments();
    Set<String> running = new HashSet<>();
    boolean hasUsedWindow = false;
    for (Metric metric : manifest.metrics.values()) {
      if (metric.isLasting) {
        continue;
      }
      if (live.contains(metric)) {
        running.add(metric.name);
        hasUsedWindow |= isInTime(metric) && turnPeriod(metric, held);
      } else {
        beginPeriod(metric, held);
      }
    }
    state.periods.retainAll(running);
    return hasUsedWindow || !before.equals(state.periodsAndSegments());
  }

  void beginPeriod(Metric metric, Held held) {
    held.beginPeriod(metric);
    state.beginPeriod(metric);
  }

  /**
   * Returns whether it used up the window. No value decides anything here, unless the metric is
   * optional. An ended metric goes through its periods like any other, so no answer can shorten
   * one.
   */
  private boolean turnPeriod(Metric metric, Held held) {
    long window = metric.windowAt(now);
    boolean isFirst = !state.periods.contains(metric.name);
    boolean usesWindow =
        !state.hasUsed(metric, window)
            && (isFirst
                || !isChosen(metric, window, state.secret)
                || state.isEnded(metric.name, metric.fingerprint)
                || state.sentSegment(metric) == null);
    if (usesWindow) {
      state.used.add(metric, window);
    }
    if (isFirst || usesWindow || (metric.isOptional && !held.wasRecorded(metric))) {
      beginPeriod(metric, held);
    }
    return usesWindow;
  }

  /**
   * A flush acts only in the window in which it began. Otherwise the collector could stall it into
   * the next one, and get a report of an empty period.
   */
  private boolean isInTime(Metric metric) {
    return metric.windowAt(now) == metric.windowAt(beganAt);
  }
}

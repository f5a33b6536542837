package hushtally.client;

import java.io.IOException;
import java.time.Clock;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/**
 * A device's consent and its files, behind one lock. A method that throws IOException has sent and
 * counted nothing.
 */
final class Device {
  /** The person has not agreed, or has withdrawn, perhaps in another process. */
  static final class NotEnabledException extends IOException {
    private static final long serialVersionUID = 1;
  }

  /** Work under the lock, at a time in Unix seconds. */
  interface Step<T> {
    T run(double now) throws IOException;
  }

  private static final long LOCK_MILLIS = 2000;
  private static final long RECORDING_LOCK_MILLIS = 250;
  private static final long EXIT_LOCK_MILLIS = 100;
  private static final int MOST_UNSAVED = 1000;

  final Map<String, Metric> metrics;
  final Folder folder;
  private final Clock clock;
  // As this object was given them, also before consent.
  private final Map<String, String> segments = new ConcurrentHashMap<>();
  private final Map<String, String> savedSegments = new ConcurrentHashMap<>();
  private final Deque<Consumer<Held>> unsaved = new ArrayDeque<>(); // guarded by itself
  private final ExitHook lastSave = new ExitHook(this::saveAtExit);
  private volatile boolean isFailing;
  private volatile boolean isWithdrawn; // while the consent cannot be removed from the folder

  Device(Manifest manifest, Folder folder, Clock clock) {
    this.metrics = manifest.metrics;
    this.folder = folder;
    this.clock = clock;
  }

  boolean isEnabled() {
    if (isWithdrawn) {
      try {
        disable();
      } catch (IOException error) {
        Log.trouble(error);
      }
      return false;
    }
    return hasConsent();
  }

  /** Whether {@link #disable} has failed to remove the consent, or to see that there is none. */
  boolean isWithdrawalPending() {
    return isWithdrawn;
  }

  void enable() throws IOException {
    if (!mayStore() || isEnabled()) {
      return;
    }
    folder.create();
    double now = now();
    folder.locked(
        LOCK_MILLIS,
        () -> {
          if (!hasConsent()) {
            if (folder.read(Folder.SECRET) == null && folder.read(Folder.STATE) == null) {
              State.create(folder);
            } else {
              forget(now); // a `disable` may have been cut short
            }
            dropUnsaved();
            folder.write(Folder.CONSENT, "", true);
          }
          isWithdrawn = false;
          return state(now);
        });
  }

  void disable() throws IOException {
    dropUnsaved();
    if (!folder.isUsable()) {
      isWithdrawn = folder.has(Folder.CONSENT);
      return;
    }
    final boolean wasUsed = folder.has(Folder.CONSENT) || folder.has(Folder.SECRET);
    boolean isRemoved = false;
    try {
      folder.remove(Folder.CONSENT); // which needs no lock and no free space
      isRemoved = true;
    } finally {
      isWithdrawn = !isRemoved;
    }
    folder.remove(Folder.VALUES);
    if (wasUsed) {
      folder.sync();
      double now = now();
      folder.locked(LOCK_MILLIS, () -> folder.has(Folder.CONSENT) ? null : forget(now));
    }
  }

  /** If it cannot be saved now, the next {@link #state} saves it. */
  void setSegment(Metric metric, String segment) throws IOException {
    segments.put(metric.name, segment);
    savedSegments.remove(metric.name);
    saveSoon(this::state);
  }

  /**
   * If the change cannot be saved now, it waits in memory and is saved with the next one. This must
   * never save a segment, or the segment would show that something was recorded.
   */
  void record(Consumer<Held> change) throws IOException {
    require(isEnabled());
    synchronized (unsaved) {
      if (unsaved.size() == MOST_UNSAVED) {
        unsaved.remove();
      }
      unsaved.add(change);
    }
    saveSoon(now -> saveValues());
  }

  /** Throws NotEnabledException unless the person agrees at this moment. */
  <T> T locked(Step<T> step) throws IOException {
    return lockedWithin(LOCK_MILLIS, step);
  }

  /** The state, with this object's segments saved in it. The caller holds the lock. */
  State state(double now) throws IOException {
    State state = storedState(now);
    Map<String, String> applied = new HashMap<>();
    boolean hasChanged = false;
    for (Map.Entry<String, String> each : segments.entrySet()) {
      String name = each.getKey();
      if (!each.getValue().equals(savedSegments.get(name)) || !state.segments.containsKey(name)) {
        applied.put(name, each.getValue());
        hasChanged |= state.setSegment(name, each.getValue());
      }
    }
    if (hasChanged) {
      state.save(folder);
    }
    savedSegments.putAll(applied);
    return state;
  }

  /** The values, with this object's unsaved changes. The caller holds the lock. */
  Held held() throws IOException {
    Held held = Held.load(folder);
    synchronized (unsaved) {
      held.changes.addAll(unsaved);
    }
    for (Consumer<Held> change : held.changes) {
      change.accept(held);
    }
    return held;
  }

  /** Stores these values, or else none: their size must not decide whether a report leaves. */
  void keepOnly(Held held) throws IOException {
    try {
      held.save(folder, true);
    } catch (IOException error) {
      folder.remove(Folder.VALUES);
      folder.sync();
    }
    settle(held);
  }

  private <T> T lockedWithin(long patienceMillis, Step<T> step) throws IOException {
    require(isEnabled());
    double now = now(); // the clock may be the app's code, which must not run under the lock
    return folder.locked(
        patienceMillis,
        () -> {
          require(hasConsent());
          return step.run(now);
        });
  }

  private State forget(double now) throws IOException {
    folder.remove(Folder.VALUES);
    State state = storedState(now);
    if (!state.queue.isEmpty() || !state.segments.isEmpty()) {
      state.queue.clear();
      state.segments.clear();
      state.save(folder);
    }
    return state;
  }

  private State storedState(double now) throws IOException {
    long earliest = Long.MAX_VALUE;
    for (Metric each : metrics.values()) {
      earliest = Math.min(earliest, each.start);
    }
    return State.load(folder, now, earliest);
  }

  private void saveSoon(Step<?> save) throws IOException {
    try {
      lockedWithin(isFailing ? 0 : RECORDING_LOCK_MILLIS, save);
      isFailing = false;
    } catch (NotEnabledException error) {
      throw error;
    } catch (IOException error) {
      isFailing = true;
      lastSave.add();
      throw error;
    }
  }

  private void saveAtExit() {
    try {
      lockedWithin(EXIT_LOCK_MILLIS, now -> saveValues());
    } catch (IOException error) {
      Log.trouble(error);
    }
  }

  private Held saveValues() throws IOException {
    Held held = held();
    if (!held.changes.isEmpty()) { // or else another thread has saved them
      held.save(folder, false);
      settle(held);
    }
    return held;
  }

  private void settle(Held held) {
    synchronized (unsaved) {
      for (Consumer<Held> change : held.changes) {
        if (unsaved.peek() == change) {
          unsaved.remove();
        }
      }
      if (unsaved.isEmpty()) {
        lastSave.remove();
      }
    }
  }

  private void dropUnsaved() {
    synchronized (unsaved) {
      unsaved.clear();
      lastSave.remove();
    }
  }

  private void require(boolean isEnabled) throws NotEnabledException {
    if (!isEnabled) {
      dropUnsaved();
      throw new NotEnabledException();
    }
  }

  private boolean hasConsent() {
    return !isWithdrawn && mayStore() && folder.has(Folder.CONSENT);
  }

  private boolean mayStore() {
    return !isTrackingRefused() && folder.isUsable();
  }

  private double now() {
    return clock.millis() / 1000.0;
  }

  private static boolean isTrackingRefused() {
    String wish = System.getenv("DO_NOT_TRACK");
    return wish != null
        && !Arrays.asList("", "0", "false").contains(wish.trim().toLowerCase(Locale.ROOT));
  }
}

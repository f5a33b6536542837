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
class Device {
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

  final Manifest manifest;
  final Map<String, Metric> metrics;
  final Folder folder;
  final Debug debug; // null unless it is on
  private final Clock clock;
  // As this object was given them, also before consent.
  private final Map<String, String> segments = new ConcurrentHashMap<>();
  private final Map<String, Map<String, Object>> settings = new ConcurrentHashMap<>();
  private final Map<String, String> savedSegments = new ConcurrentHashMap<>();
  private final Deque<Consumer<Held>> unsaved = new ArrayDeque<>(); // guarded by itself
  private final ExitHook lastSave = new ExitHook(this::saveAtExit);
  private volatile Late late; // while a flush of this object runs
  private volatile boolean isFailing;
  private volatile boolean isWithdrawn; // while the consent cannot be removed from the folder

  /** Takes the address only if debug is on, and otherwise null. */
  Device(Manifest manifest, Folder folder, Clock clock, Address debugged) {
    this.manifest = manifest;
    this.metrics = manifest.metrics;
    this.folder = folder;
    this.clock = clock;
    debug = debugged == null ? null : new Debug(this, debugged);
  }

  boolean isEnabled() {
    if (isWithdrawn) {
      try {
        disable();
      } catch (IOException error) {
        trouble(error);
      }
      return false;
    }
    return hasConsent();
  }

  /** Whether {@link #disable} has failed to remove the consent, or to see that there is none. */
  boolean isWithdrawalPending() {
    return isWithdrawn;
  }

  Consent consent() {
    if (!isEnabled()) {
      return mayStore() && !wasAsked() ? Consent.UNASKED : Consent.DECLINED;
    }
    try {
      if (isUnbound()) {
        return lockedWithin(RECORDING_LOCK_MILLIS, now -> Consent.GIVEN); // which binds it
      }
      return Bounds.load(folder).cover(manifest) ? Consent.GIVEN : Consent.OUTDATED;
    } catch (IOException error) {
      trouble(error);
      return Consent.GIVEN; // a flush meets the same trouble, and sends nothing
    }
  }

  boolean wasAsked() {
    return isWithdrawn || folder.has(Folder.REFUSAL) || folder.has(Folder.SECRET);
  }

  void trouble(IOException error) {
    Log.trouble(error);
    if (debug != null) {
      debug.trouble(error);
    }
  }

  void enable() throws IOException {
    if (!mayStore()) {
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
          }
          agree(now);
          isWithdrawn = false;
          folder.remove(Folder.REFUSAL);
          state(now);
          return settings.isEmpty() ? null : save(held());
        });
  }

  void disable() throws IOException {
    late = null;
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
    rememberRefusal();
    if (wasUsed) {
      folder.sync();
      double now = now();
      folder.locked(
          LOCK_MILLIS,
          () -> {
            // Again, since a process that held the lock may have been storing its bounds.
            folder.remove(Folder.CONSENT);
            return forget(now);
          });
    }
  }

  /** Until {@link #endFlush}, what this object records belongs to the next period. */
  void beginFlush() {
    late = new Late();
  }

  void endFlush() {
    late = null;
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
  void record(Metric metric, Consumer<Held> change) throws IOException {
    if (metric.isLasting || !metric.fixed.isEmpty()) {
      noteSetting(metric, change);
    }
    require(isEnabled());
    Late running = metric.isLasting ? null : late;
    synchronized (unsaved) {
      if (unsaved.size() >= MOST_UNSAVED) {
        unsaved.remove();
      }
      unsaved.add(running == null ? change : running.noting(metric, change));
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
    held.fillFrom(settings);
    Late running = late;
    if (running != null) {
      held.late = running;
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
      settle(held);
      // They wait in memory, or a lasting value would give way to the default.
      Map<String, Map<String, Object>> entries = new HashMap<>(held.entries);
      synchronized (unsaved) {
        unsaved.addFirst(later -> later.fillFrom(entries));
        lastSave.add();
      }
      return;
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
          if (isUnbound()) {
            agree(now);
          }
          return step.run(now);
        });
  }

  private State forget(double now) throws IOException {
    folder.remove(Folder.VALUES);
    State state = storedState(now);
    if (!state.queue.isEmpty() || !state.segments.isEmpty() || !state.periods.isEmpty()) {
      state.queue.clear();
      state.segments.clear();
      state.periods.clear();
      state.save(folder);
    }
    return state;
  }

  private State storedState(double now) throws IOException {
    return State.load(folder, now, metrics.values());
  }

  /** Whether the consent is from a library that stored no bounds. It cannot be bound to a relay. */
  private boolean isUnbound() throws IOException {
    return manifest.relay == null && "".equals(folder.read(Folder.CONSENT));
  }

  private void agree(double now) throws IOException {
    storedState(now); // which fails in a later library's folder
    Bounds.store(folder, manifest);
  }

  private void rememberRefusal() {
    try {
      if (!isTrackingRefused()) {
        folder.create();
      }
      folder.write(Folder.REFUSAL, "", false);
    } catch (IOException error) { // a secret without consent also shows the refusal
      trouble(error);
    }
  }

  /**
   * An app sets these at its start, and the person may agree later, or withdraw and agree. The
   * default would then be reported, and a later change would show that it was not true.
   */
  private void noteSetting(Metric metric, Consumer<Held> change) {
    synchronized (settings) {
      Held noted = new Held();
      noted.fillFrom(settings);
      change.accept(noted);
      if (!metric.isLasting) {
        noted.beginPeriod(metric);
      }
      settings.putAll(noted.entries);
    }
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
      trouble(error);
    }
  }

  private Held saveValues() throws IOException {
    Held held = held();
    return held.changes.isEmpty() ? held : save(held); // another thread may have saved them
  }

  private Held save(Held held) throws IOException {
    held.save(folder, false);
    settle(held);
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

  boolean hasConsent() {
    return !isWithdrawn && mayStore() && folder.has(Folder.CONSENT);
  }

  private boolean mayStore() {
    return !isTrackingRefused() && folder.isUsable();
  }

  double now() {
    return clock.millis() / 1000.0;
  }

  static boolean isTrackingRefused() {
    return isSwitchedOn("DO_NOT_TRACK");
  }

  static boolean isSwitchedOn(String variable) {
    String wish = System.getenv(variable);
    return wish != null
        && !Arrays.asList("", "0", "false").contains(wish.trim().toLowerCase(Locale.ROOT));
  }
}

package hushtally.client;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;

/**
 * Holds an app's values, and sends one randomized report for each metric in each window.
 *
 * <pre>{@code
 * Telemetry telemetry = Telemetry.builder(manifest, url).app("mytool").build();
 * if (telemetry.consent() == Consent.UNASKED || telemetry.consent() == Consent.OUTDATED) {
 *   if (ask(telemetry.notice())) telemetry.enable(); else telemetry.disable();
 * }
 * telemetry.set("shell", "zsh");
 * telemetry.flushInBackground();
 * }</pre>
 *
 * <p>Nothing is stored or sent before {@link #enable}. No method throws, unless {@link
 * Builder#strict} is set. A bad value, such as null, NaN or text with a lone surrogate, counts as
 * the metric's default. Recording writes a small file, and does no network work.
 *
 * <p>Threads may share one Telemetry. Instances and processes may share one folder.
 */
public final class Telemetry {
  private interface Call {
    void run() throws IOException;
  }

  /** A mistake in the app. Its message quotes no value. */
  private static final class MisuseException extends IllegalArgumentException {
    private static final long serialVersionUID = 1;

    MisuseException(String message) {
      super(message);
    }
  }

  private final Address address; // null in a client for tests
  private final Device device;
  private final Debug debug; // null unless it is on
  private final boolean strict;
  private final boolean separateMetrics;
  private final long maxWaitMillis;
  private final AtomicReference<Attempt> latest = new AtomicReference<>();

  private Telemetry(Builder builder) {
    Manifest manifest = Manifest.read(builder.manifest);
    if ((manifest.relay == null) == (builder.url == null)) {
      throw new IllegalArgumentException(
          builder.url == null
              ? "the manifest has no relay, so pass the collector's URL"
              : "a relayed manifest holds its own URL, so pass none");
    }
    address = manifest.relay == null ? new Address(builder.url) : manifest.relay.address;
    Location location = new Location(System.getenv(), System.getProperties());
    Folder folder = new Folder(location.of(builder.folder, builder.app, builder.strict));
    boolean isDebugged = builder.debug || Device.isSwitchedOn("HUSHTALLY_DEBUG");
    device = new Device(manifest, folder, builder.clock, isDebugged ? address : null);
    debug = device.debug;
    strict = builder.strict;
    separateMetrics = builder.separateMetrics;
    maxWaitMillis = builder.maxWaitMillis;
  }

  private Telemetry(Manifest manifest, boolean strict) {
    address = null;
    device = new TestDevice(manifest);
    debug = null;
    this.strict = strict;
    separateMetrics = false;
    maxWaitMillis = 0;
  }

  /**
   * Makes a Telemetry for an app's own tests, which read it with {@link #recorded}. It uses no
   * disk, network or environment, starts with consent, and is {@link Builder#strict}. A flush does
   * nothing, and {@code sample} keeps the latest value.
   *
   * @param manifest the file that {@code hushtally manifest} writes
   * @return a Telemetry that holds its values in memory
   */
  public static Telemetry forTests(byte[] manifest) {
    return forTests(Manifest.textOf(manifest));
  }

  /** The same, from the manifest's text. */
  public static Telemetry forTests(String manifest) {
    return forTests(manifest, true);
  }

  /** The same, with a choice of whether mistakes are thrown. */
  public static Telemetry forTests(String manifest, boolean strict) {
    return new Telemetry(Manifest.read(manifest), strict);
  }

  /**
   * Starts to build a Telemetry, which also needs {@link Builder#app}.
   *
   * @param manifest the file that {@code hushtally manifest} writes, shipped inside the app
   * @param url the collector's, such as {@code https://example.org/v1/reports}
   * @return a builder with every option at its default
   */
  public static Builder builder(byte[] manifest, String url) {
    return builder(Manifest.textOf(manifest), url);
  }

  /** The same, from the manifest's text. */
  public static Builder builder(String manifest, String url) {
    return new Builder(manifest, Objects.requireNonNull(url, "url"), null);
  }

  /**
   * Starts to build a Telemetry with a folder of the app's choice.
   *
   * @param manifest the file that {@code hushtally manifest} writes, shipped inside the app
   * @param url the collector's, such as {@code https://example.org/v1/reports}
   * @param folder an absolute path that lasts and belongs to this app alone; with a relative one,
   *     nothing is stored or sent
   * @return a builder with every option at its default
   */
  public static Builder builder(byte[] manifest, String url, Path folder) {
    return builder(Manifest.textOf(manifest), url, folder);
  }

  /** The same, from the manifest's text. */
  public static Builder builder(String manifest, String url, Path folder) {
    return new Builder(
        manifest, Objects.requireNonNull(url, "url"), Objects.requireNonNull(folder, "folder"));
  }

  /**
   * Starts to build a Telemetry that posts to a relay, which also needs {@link Builder#app}.
   *
   * @param manifest a relayed manifest, which holds its own URL
   * @return a builder with every option at its default
   */
  public static Builder builder(byte[] manifest) {
    return builder(Manifest.textOf(manifest));
  }

  /** The same, from the manifest's text. */
  public static Builder builder(String manifest) {
    return new Builder(manifest, null, null);
  }

  /** The same, with a folder of the app's choice. */
  public static Builder builder(byte[] manifest, Path folder) {
    return builder(Manifest.textOf(manifest), folder);
  }

  /** The same, from the manifest's text and with a folder. */
  public static Builder builder(String manifest, Path folder) {
    return new Builder(manifest, null, Objects.requireNonNull(folder, "folder"));
  }

  /**
   * Tells whether values are kept and reports are sent.
   *
   * @return whether the person has agreed, and {@code DO_NOT_TRACK} is not set
   */
  public boolean isEnabled() {
    return device.isEnabled();
  }

  /**
   * Tells what the person has answered, and so whether to ask.
   *
   * @return {@link Consent#DECLINED} also where nothing may be stored
   */
  public Consent consent() {
    try {
      return device.consent();
    } catch (RuntimeException error) { // such as from the app's clock
      Log.unexpected(error);
      return Consent.DECLINED;
    }
  }

  /**
   * Gives the text to ask with.
   *
   * @return the questions, and the bounds that {@link #enable} stores
   */
  public String notice() {
    return Notice.of(device.manifest);
  }

  /**
   * Remembers that the person has agreed to this manifest's bounds, also for later runs.
   *
   * @return {@link #isEnabled}
   */
  public boolean enable() {
    harmless(device::enable);
    return isEnabled();
  }

  /**
   * Remembers the refusal, and forgets the values and the queue. The secret and the counts stay, so
   * that no noise is drawn anew.
   *
   * @return false if the consent could not be removed from the folder; this object then sends
   *     nothing and keeps trying, but a later run would send again
   */
  public boolean disable() {
    harmless(device::disable);
    return !device.isWithdrawalPending();
  }

  /**
   * Sets what the metric's reports say in the clear, from its next period on. The first segment
   * that is ever set applies at once. It may be set before {@link #enable}.
   *
   * @param metric the metric's name
   * @param segment one of its segments; any other is sent as its {@code other_segment}
   */
  public void segment(String metric, CharSequence segment) {
    segmentAny(metric, segment);
  }

  /** Sets the segment that the constant names. */
  public void segment(String metric, Enum<?> segment) {
    segmentAny(metric, segment);
  }

  /** Sets the segment that a whole number spells. */
  public void segment(String metric, Number segment) {
    segmentAny(metric, segment);
  }

  /**
   * Holds text for the next report, or for all later ones if the metric is lasting. The latest
   * wins.
   *
   * @param metric the metric's name
   * @param value one of its values, or any text if it lists none
   */
  public void set(String metric, CharSequence value) {
    setAny(metric, value);
  }

  /** Holds the value that the constant names. {@code VS_CODE} also fits a listed "vs-code". */
  public void set(String metric, Enum<?> value) {
    setAny(metric, value);
  }

  /** Holds one of two listed values that mean no and yes. */
  public void set(String metric, Boolean value) {
    setAny(metric, value);
  }

  /** Holds a number, clamped to the metric's range. A whole number also fits its listed digits. */
  public void set(String metric, Number value) {
    setAny(metric, value);
  }

  /** Holds some or all of a table's fields. The latest wins, for each that is not fixed. */
  public void set(String metric, Map<?, ?> fields) {
    setAny(metric, fields);
  }

  /** Replaces the set that the next report describes. */
  public void set(String metric, Iterable<?> items) {
    setAny(metric, items);
  }

  /** Replaces the set that the next report describes. */
  public void set(String metric, Object[] items) {
    setAny(metric, items);
  }

  /** Holds what is present. An empty Optional is a bad value, as null is. */
  public void set(String metric, Optional<?> value) {
    setAny(metric, value);
  }

  /**
   * Adds an item to the set that the next report describes.
   *
   * @param metric the metric's name
   * @param item one of its values, or any text without {@code |} if it lists none
   */
  public void add(String metric, CharSequence item) {
    addAny(metric, item);
  }

  /** Adds the item that the constant names. */
  public void add(String metric, Enum<?> item) {
    addAny(metric, item);
  }

  /** Adds 1 to the number that the next report describes. */
  public void count(String metric) {
    countAny(metric, 1);
  }

  /**
   * Adds to the number that the next report describes. Each period starts from 0.
   *
   * @param metric the name of a number that is not lasting
   * @param amount any finite number; the report clamps the total to the metric's range
   */
  public void count(String metric, Number amount) {
    countAny(metric, amount);
  }

  /**
   * Keeps one of the numbers given since the last report, each as likely as any other.
   *
   * @param metric the metric's name
   * @param value a number, which is clamped to the metric's range
   */
  public void sample(String metric, Number value) {
    sampleAny(metric, value);
  }

  /** Keeps one of the texts given since the last report, each as likely as any other. */
  public void sample(String metric, CharSequence value) {
    sampleAny(metric, value);
  }

  /** Keeps one of the constants given since the last report, each as likely as any other. */
  public void sample(String metric, Enum<?> value) {
    sampleAny(metric, value);
  }

  /** Keeps one of the answers given since the last report, each as likely as any other. */
  public void sample(String metric, Boolean value) {
    sampleAny(metric, value);
  }

  /**
   * Tells what is held, so that the app can show it to the person.
   *
   * @return a snapshot of every metric, in order of name
   */
  public Map<String, Pending> pending() {
    Map<String, Pending> shown = new LinkedHashMap<>(describe(new Held(), new State(new byte[0])));
    harmless(() -> shown.putAll(device.locked(now -> describe(device.held(), device.state(now)))));
    return Collections.unmodifiableMap(shown);
  }

  /**
   * Tells what one metric holds, as {@link #pending} does.
   *
   * @param metric the metric's name
   * @return a String, a Double, a table's Map or a set's List; null if nothing valid is held
   */
  public Object recorded(String metric) {
    Object[] value = {null};
    harmless(
        () -> {
          Metric known = metric(metric);
          value[0] = device.locked(now -> device.held().shownValue(known));
        });
    return value[0];
  }

  /**
   * Sends what is due. Call it on a schedule, and never because of an event that is measured. A
   * metric's first flush only begins its period, unless it is lasting. What is recorded after the
   * call belongs to the next period.
   *
   * <p>If the network is silent for {@link Builder#maxWait}, or the thread is interrupted, it
   * returns, and the work goes on in the background.
   *
   * @return the number of reports delivered
   */
  public int flush() {
    Attempt earlier = latest.get();
    if (!beginFlush()) {
      return 0;
    }
    int delivered = 0;
    if (earlier == null || earlier.await(maxWaitMillis)) {
      Attempt attempt = runningAttempt();
      attempt.await(maxWaitMillis);
      delivered = attempt.delivered.get();
    }
    if (debug != null) {
      debug.awaitCheck();
    }
    return delivered;
  }

  /**
   * Starts a {@link #flush} and returns at once. If the JVM exits first, it waits while the
   * collector answers, for 3 seconds at most. On a silent network it waits less than one.
   */
  public void flushInBackground() {
    if (beginFlush()) {
      Attempt attempt = runningAttempt();
      attempt.awaitAtExit();
      if (debug != null && attempt.isExiting()) { // when it is too late for the check's own hook
        debug.awaitCheck();
      }
    }
  }

  void segmentAny(String metric, Object segment) {
    harmless(
        () -> {
          Metric known = metric(metric);
          if (known.segments.size() == 0) {
            explainBadCall(known, "segment");
            throw new MisuseException(known.name + " has no segments");
          }
          String listed = segment instanceof Enum ? known.segments.find(segment) : null;
          String text = Choices.label(listed != null ? listed : segment);
          if (text == null) {
            explainBadValue(known, segment, Metric.Kind.TEXT);
            complain("the segment of " + known.name + " is neither text nor a whole number");
          } else if (debug != null) {
            debug.segment(known, text);
          }
          device.setSegment(known, text == null ? "" : text);
        });
  }

  void addAny(String metric, Object item) {
    harmless(
        () -> {
          Metric known = metric(metric);
          if (known.kind != Metric.Kind.SET) {
            explainBadCall(known, "add");
            complain(known.name + " is not a set; it takes " + known.kind.wanted);
            device.record(known, held -> held.set(known, null));
            return;
          }
          List<?> items = (List<?>) read(known, Collections.singletonList(item), item);
          if (!items.isEmpty()) {
            device.record(known, held -> held.add(known, items));
          }
        });
  }

  void setAny(String metric, Object value) {
    harmless(
        () -> {
          Metric known = metric(metric);
          Object valid = read(known, value, value);
          device.record(known, held -> held.set(known, valid));
        });
  }

  void sampleAny(String metric, Object value) {
    if (address == null) {
      setAny(metric, value); // so that a test is repeatable
      return;
    }
    harmless(
        () -> {
          Metric known = metric(metric);
          Object valid = read(known, value, value);
          device.record(known, held -> held.sample(known, valid));
        });
  }

  void countAny(String metric, Object amount) {
    harmless(
        () -> {
          Metric known = metric(metric);
          if (known.kind != Metric.Kind.NUMBER || known.isLasting) {
            explainBadCall(known, "count");
            throw new MisuseException(known.name + " is lasting or no number, so it has no count");
          }
          double number = amount instanceof Number ? JsonText.number(amount) : Double.NaN;
          if (!Double.isFinite(number)) {
            explainBadValue(known, amount, known.kind);
            complain(known.name + " was given a bad amount; it takes a finite number");
          } else if (debug != null) {
            debug.recorded(known, number);
          }
          device.record(known, held -> held.count(known, Double.isFinite(number) ? number : 0));
        });
  }

  /** Returns whether there is anything for a flush to do. */
  private boolean beginFlush() {
    boolean maySend = address != null && isEnabled();
    if (debug != null && maySend) {
      debug.startCheck();
    } else if (debug != null) {
      debug.off();
    }
    return maySend;
  }

  private Map<String, Pending> describe(Held held, State state) {
    Map<String, Pending> shown = new LinkedHashMap<>();
    for (Metric metric : device.metrics.values()) {
      Object value = held.shownValue(metric);
      shown.put(metric.name, new Pending(metric, value, state.sentSegment(metric)));
    }
    return shown;
  }

  /** Starts an attempt, unless one is running. */
  private Attempt runningAttempt() {
    Attempt earlier = latest.get();
    if (earlier != null && earlier.isRunning()) {
      return earlier;
    }
    Attempt attempt = new Attempt();
    if (!latest.compareAndSet(earlier, attempt)) {
      return latest.get();
    }
    device.beginFlush();
    attempt.start(
        () -> {
          try {
            new Delivery(device, address, separateMetrics, attempt).run();
          } catch (IOException error) {
            device.trouble(error);
          } finally {
            device.endFlush();
          }
        });
    return attempt;
  }

  private Metric metric(String name) {
    Metric metric = name == null ? null : device.metrics.get(name);
    if (metric == null) {
      if (debug != null) {
        debug.noMetric(name);
      }
      // The name is not quoted: with the arguments swapped, it would be a value.
      throw new MisuseException("there is no such metric; use one of " + device.metrics.keySet());
    }
    return metric;
  }

  private Object read(Metric metric, Object value, Object asGiven) {
    Values.Reading reading;
    try {
      reading = Values.read(metric, value);
    } catch (RuntimeException fromTheAppsOwnClass) {
      reading = new Values.Reading(null, false);
    }
    if (!reading.isWhole) {
      explainBadValue(metric, asGiven, metric.kind);
      complain(metric.name + " was given a bad value; it takes " + metric.kind.wanted);
    } else if (debug != null) {
      debug.recorded(metric, reading.valid);
    }
    return reading.valid;
  }

  private void explainBadCall(Metric metric, String call) {
    if (debug != null) {
      debug.badCall(metric, call);
    }
  }

  private void explainBadValue(Metric metric, Object given, Metric.Kind wanted) {
    if (debug != null) {
      debug.badValue(metric, given, wanted);
    }
  }

  private void complain(String message) {
    if (strict) {
      throw new MisuseException(message);
    }
    Log.warning(message);
  }

  private void harmless(Call call) {
    try {
      call.run();
    } catch (IOException error) {
      device.trouble(error);
      if (strict && !(error instanceof Device.NotEnabledException)) {
        throw new UncheckedIOException(error);
      }
    } catch (RuntimeException error) {
      if (strict) {
        throw error;
      } else if (error instanceof MisuseException) {
        Log.warning(error.getMessage());
      } else {
        Log.unexpected(error);
      }
    }
  }

  /** The options of a {@link Telemetry}. */
  public static final class Builder {
    private final String manifest;
    private final String url;
    private final Path folder;
    private String app;
    private boolean strict;
    private boolean debug;
    private boolean separateMetrics;
    private long maxWaitMillis = Attempt.DEFAULT_MAX_WAIT_MILLIS;
    private Clock clock = Clock.systemUTC();

    private Builder(String manifest, String url, Path folder) {
      this.manifest = Objects.requireNonNull(manifest, "manifest");
      this.url = url;
      this.folder = folder;
    }

    /**
     * Keeps the device's state in this user's folder for the app. Where the user has no home,
     * nothing is stored or sent. On Android, give a folder instead.
     *
     * @param name the app's, such as {@code mytool}
     * @return this builder
     */
    public Builder app(String name) {
      app = Objects.requireNonNull(name, "name");
      return this;
    }

    /**
     * For tests: a bad value or a relative folder throws IllegalArgumentException, and a failure to
     * store throws UncheckedIOException. A flush never throws.
     *
     * @param strict false by default
     * @return this builder
     */
    public Builder strict(boolean strict) {
      this.strict = strict;
      return this;
    }

    /**
     * Explains each call on the standard error, true values included, and asks the server once
     * whether it accepts each metric. A flush waits up to 5 seconds for that answer. {@code
     * HUSHTALLY_DEBUG=1} does the same, whatever is set here.
     *
     * @param debug false by default
     * @return this builder
     */
    public Builder debug(boolean debug) {
      this.debug = debug;
      return this;
    }

    /**
     * Sends every report in a batch and a connection of its own. A relay gets one post anyway.
     *
     * @param separateMetrics false by default
     * @return this builder
     */
    public Builder separateMetrics(boolean separateMetrics) {
      this.separateMetrics = separateMetrics;
      return this;
    }

    /**
     * Sets how long {@link Telemetry#flush} waits on a network that gives no answer.
     *
     * @param maxWait 0.6 seconds by default
     * @return this builder
     */
    public Builder maxWait(Duration maxWait) {
      Duration longest = Duration.ofMillis(Long.MAX_VALUE);
      maxWaitMillis = (maxWait.compareTo(longest) < 0 ? maxWait : longest).toMillis();
      return this;
    }

    /**
     * Sets the clock that decides the windows.
     *
     * @param clock the system's by default
     * @return this builder
     */
    public Builder clock(Clock clock) {
      this.clock = Objects.requireNonNull(clock, "clock");
      return this;
    }

    /**
     * Checks the manifest and the URL. It stores nothing.
     *
     * @return the Telemetry, which is enabled only if the person agreed in an earlier run
     * @throws IllegalArgumentException if the manifest, the URL, the app's name or the folder
     *     cannot be used
     */
    public Telemetry build() {
      return new Telemetry(this);
    }
  }
}

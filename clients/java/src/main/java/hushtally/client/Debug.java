package hushtally.client;

import java.io.IOException;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/**
 * Tells an app's author what the library does, on the standard error. It only reads, so it changes
 * no file and no report. The conformance suite fixes the words. A normal start never loads it.
 */
final class Debug {
  private static final int LONGEST_COMPARED_NAME = 64;

  private final Device device;
  private final Address address;
  private String lastReasonForOff; // guarded by this
  private volatile Check check;

  Debug(Device device, Address address) {
    this.device = device;
    this.address = address;
    Object folder = device.folder.path == null ? null : device.folder.path.toString();
    String url = address.urlOf(address.reports);
    say("debug is on, with the state in " + Quote.of(folder) + "; only a flush sends, to " + url);
  }

  static void say(String line) {
    Log.print("hushtally: " + Quote.ascii(line) + "\n");
  }

  static void say(Metric metric, String line) {
    say(metric.name + ": " + line);
  }

  static String time(double seconds) {
    double bounded = Math.min(seconds, Instant.MAX.getEpochSecond() / 2.0);
    return Instant.ofEpochSecond((long) Math.max(bounded, 0)).toString();
  }

  void trouble(IOException error) {
    if (!(error instanceof Device.NotEnabledException)) {
      say("the state cannot be used (" + error + "); check the folder");
    }
  }

  /** Says why the device is not enabled, unless it has just said so. */
  void off() {
    String reason;
    if (Device.isTrackingRefused()) {
      reason = "unset DO_NOT_TRACK";
    } else if (!device.folder.isUsable()) {
      reason = "give the app's name, or an absolute folder of this user";
    } else if (device.wasAsked()) {
      reason = "consent was declined, until enable is called";
    } else {
      reason = "ask for consent, and call enable";
    }
    synchronized (this) {
      if (reason.equals(lastReasonForOff)) {
        return;
      }
      lastReasonForOff = reason;
    }
    say("nothing is stored or sent, and the server is not checked: " + reason);
  }

  void recorded(Metric metric, Object value) {
    if (device.hasConsent()) {
      say(metric, "recorded " + Quote.of(value));
    } else {
      say(metric, "did not store " + Quote.of(value));
      off();
    }
  }

  void segment(Metric metric, String segment) {
    say(metric, "the segment is " + Quote.of(segment));
  }

  void noMetric(String name) {
    String given = String.valueOf(name);
    given = given.substring(0, Math.min(given.length(), LONGEST_COMPARED_NAME));
    String nearest = null;
    int least = Integer.MAX_VALUE;
    for (String each : device.metrics.keySet()) {
      int distance = distance(given.toLowerCase(Locale.ROOT), each.toLowerCase(Locale.ROOT));
      if (distance < least) {
        nearest = each;
        least = distance;
      }
    }
    say("there is no metric " + Quote.of(name) + "; the nearest is " + Quote.of(nearest));
  }

  void badCall(Metric metric, String call) {
    say(metric, call + " does not fit this metric; see its entry in the manifest");
  }

  void badValue(Metric metric, Object given, Metric.Kind kind) {
    say(metric, "bad value " + Quote.of(given) + "; give " + wanted(metric, kind));
  }

  /** Says when each metric is sent, or why it is not. Call it before the flush tidies. */
  void plan(Schedule schedule, State state, Held held, double now) {
    for (Metric metric : device.metrics.values()) {
      if (!schedule.agreed.contains(metric)) {
        say(metric, "not sent, because consent is outdated; ask again, and call enable");
      } else if (now < metric.start) {
        say(metric, "not sent before its start, at " + time(metric.start));
      } else {
        say(metric, outlook(metric, state, held, now));
      }
    }
  }

  void backingOff(double retryAt) {
    say("backing off after a failure; reports wait for the first flush from " + time(retryAt));
  }

  void removed(Batch batch, List<String> taken) {
    for (String name : batch.fingerprints.keySet()) {
      say(name + (taken.contains(name) ? ": delivered" : ": refused by the server, and dropped"));
    }
  }

  void undelivered(Object cause) {
    say("not delivered (" + cause + "); a later flush tries again");
  }

  /** Starts this client's one check, unless it has been started. The device must be enabled. */
  void startCheck() {
    try {
      if (check == null && !Bounds.load(device.folder).haveRouteOf(device.manifest)) {
        say(
            "nothing is sent, and the server is not checked: consent was for another route;"
                + " ask again, and call enable");
        return;
      }
    } catch (IOException error) {
      trouble(error);
      return;
    }
    synchronized (this) {
      if (check != null) {
        return;
      }
      check = new Check(device, address);
    }
    check.start();
  }

  void awaitCheck() {
    if (check != null) {
      check.await();
    }
  }

  private static String outlook(Metric metric, State state, Held held, double now) {
    String over = "not sent, because it has ended";
    if (metric.hasEnded(now) || state.isEnded(metric.name, metric.fingerprint)) {
      return over;
    } else if (state.sentSegment(metric) == null) {
      return "not sent without a segment; set one of " + Quote.of(metric.segments.listed);
    }
    long window = metric.windowAt(now);
    boolean isChosen = Schedule.isChosen(metric, window, state.secret);
    boolean hasBegunHere = isChosen && state.used.isOnly(metric, window);
    String reason;
    if (!metric.isLasting && (!state.periods.contains(metric.name) || hasBegunHere)) {
      reason = "a first flush only begins its period, and drops earlier events";
    } else if (!isChosen) {
      reason = "one_in skips this window on this device";
    } else if (state.hasUsed(metric, window)) {
      reason = "has had its turn in this window";
    } else {
      boolean isEmpty = metric.isOptional && !held.wasRecorded(metric);
      return isEmpty ? "optional, and not sent until it is recorded" : "due now";
    }
    long next = window + metric.window;
    while (!Schedule.isChosen(metric, next, state.secret)) {
      next += metric.window;
    }
    String when = "; it is sent by the first flush from " + time(next);
    return metric.hasEnded(next) ? over : reason + when;
  }

  private static String wanted(Metric metric, Metric.Kind kind) {
    if (kind == Metric.Kind.CHOICE) {
      return "one of " + Quote.of(metric.values.listed);
    } else if (kind == Metric.Kind.SET) {
      boolean isOpen = metric.values.size() == 0;
      return isOpen ? "strings without |" : "items of " + Quote.of(metric.values.listed);
    } else if (kind == Metric.Kind.TABLE) {
      Map<String, Object> fields = new LinkedHashMap<>();
      for (String name : metric.fields.keySet()) {
        fields.put(name, metric.fields.get(name).listed);
      }
      return "fields of " + Quote.of(fields);
    }
    return kind.wanted;
  }

  /** The fewest letters to insert, remove or replace. */
  private static int distance(String one, String other) {
    int[] row = new int[other.length() + 1];
    for (int done = 0; done <= one.length(); done++) {
      int[] above = row.clone();
      for (int at = 0; at < row.length; at++) {
        if (done == 0 || at == 0) {
          row[at] = done + at;
        } else {
          int replaced = above[at - 1] + (one.charAt(done - 1) == other.charAt(at - 1) ? 0 : 1);
          row[at] = Math.min(replaced, Math.min(above[at], row[at - 1]) + 1);
        }
      }
    }
    return row[other.length()];
  }
}

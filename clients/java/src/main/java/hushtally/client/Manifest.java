package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_16BE;
import static java.nio.charset.StandardCharsets.UTF_16LE;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/** The questions that an app ships with. docs/wire-format.md describes the keys. */
final class Manifest {
  final Map<String, Metric> metrics = new TreeMap<>();
  final double deviceEpsilon; // the bound, or without one the device total
  final Relay relay; // null if reports go straight to a collector

  private Manifest(Keys keys) {
    long format = keys.get("format_version", Keys::whole);
    if (format != 1 && format != 2) {
      throw new IllegalArgumentException("its format needs another version of hushtally-client");
    }
    boolean isRelayed = keys.has("relay");
    if (isRelayed && format == 1) {
      throw keys.wrong("relay", "format 1 has none");
    }
    relay = isRelayed ? new Relay(new Keys(keys.get("relay", JsonText::object), "relay")) : null;
    for (Map.Entry<String, Object> each : keys.get("metrics", JsonText::object).entrySet()) {
      Keys entry = new Keys(each.getValue(), each.getKey());
      metrics.put(each.getKey(), new Metric(each.getKey(), entry, format == 2, isRelayed));
    }
    if (metrics.isEmpty()) {
      throw new IllegalArgumentException("it has no metrics");
    }
    Double bound = null;
    if (format == 2) {
      bound = keys.orNull("device_epsilon", Keys::amount);
      keys.refuseUnread();
    }
    double total = 0;
    for (Metric metric : metrics.values()) {
      total += metric.epsilonPerYear();
    }
    deviceEpsilon = bound != null ? bound : total;
    if (isOver(total, deviceEpsilon)) {
      throw new IllegalArgumentException(
          "its device total of " + total + " is over its device_epsilon");
    }
    if (isRelayed && !relay.covers(metrics.values())) {
      throw new IllegalArgumentException("its sigmas are too small for its relay's budget");
    }
  }

  /** Who gets the answers: a relay's URL and key, or nothing for a collector. */
  Map<String, Object> route() {
    return relay == null ? Collections.emptyMap() : relay.route;
  }

  /** Allows for the rounding of a sum. */
  static boolean isOver(double epsilon, double bound) {
    return epsilon > bound * (1 + 1e-9);
  }

  /** Throws IllegalArgumentException if this is not a manifest. */
  static Manifest read(String text) {
    if (text.contains("\0")) {
      throw refusal("it is UTF-16 that was read as another encoding", null);
    }
    try {
      // Some editors begin a file with a byte order mark.
      String json = text.startsWith("\uFEFF") ? text.substring(1) : text;
      return new Manifest(new Keys(JsonText.parseObject(json), "the file"));
    } catch (IllegalArgumentException error) {
      throw refusal(error.getMessage(), error);
    }
  }

  /** Reads UTF-8, and the UTF-16 that PowerShell writes. */
  static String textOf(byte[] file) {
    Charset charset = UTF_8;
    if (file.length > 1 && (file[0] == 0 || file[0] == (byte) 0xfe)) {
      charset = UTF_16BE;
    } else if (file.length > 1 && (file[1] == 0 || file[0] == (byte) 0xff)) {
      charset = UTF_16LE;
    }
    try {
      return charset.newDecoder().decode(ByteBuffer.wrap(file)).toString();
    } catch (CharacterCodingException error) {
      throw refusal("it is neither UTF-8 nor UTF-16", error);
    }
  }

  private static IllegalArgumentException refusal(String cause, Exception error) {
    String advice = "; pass the bytes of the file that `hushtally manifest` writes";
    return new IllegalArgumentException("cannot use the manifest: " + cause + advice, error);
  }
}

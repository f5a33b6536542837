package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.security.interfaces.ECPublicKey;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** What a relayed manifest pins: the relay's URL, the operator's key and the budget. */
final class Relay {
  private static final double LARGEST_EPSILON = 1e6;

  final Map<String, Object> route; // the URL and the key, as the manifest writes them
  final Address address;
  final ECPublicKey key;
  final double epsilon;
  final double delta;
  final long per;

  Relay(Keys keys) {
    address = keys.get("url", url -> Address.ofRelay(JsonText.text(url)));
    key = keys.get("public_key", Relay::publicKey);
    String url = keys.get("url", JsonText::text);
    route = JsonText.objectOf("url", url, "public_key", keys.get("public_key", JsonText::text));
    Keys budget = new Keys(keys.get("budget", JsonText::object), "the budget");
    epsilon = budget.get("epsilon", Keys::positive);
    if (epsilon > LARGEST_EPSILON) {
      throw budget.wrong("epsilon", "it is over a million");
    }
    delta = budget.get("delta", Keys::positive);
    if (delta >= 1) {
      throw budget.wrong("delta", "it is not below 1");
    }
    per = budget.get("per", Keys::count);
    budget.refuseUnread();
    keys.refuseUnread();
  }

  /** The route of a stored consent or post. */
  static Map<String, Object> routeIn(Map<String, Object> saved) {
    return JsonText.objectOf(
        "url",
        JsonText.text(saved.get("url")),
        "public_key",
        JsonText.text(saved.get("public_key")));
  }

  /** Whether the cover that the metrics demand keeps all their deliveries within the budget. */
  boolean covers(Collection<Metric> metrics) {
    double rho = 0;
    for (Metric each : metrics) {
      rho += each.envelopesIn(per) / (2 * each.sigma * each.sigma);
    }
    return epsilonOf(rho) <= epsilon * (1 + 1e-6);
  }

  /** The bound for a changed value, which costs twice the rho that the budget allows. */
  double changedEpsilon() {
    double low = 0;
    double high = epsilon + 40;
    for (int step = 0; step < 64; step++) {
      double middle = (low + high) / 2;
      if (epsilonOf(middle) <= epsilon) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return epsilonOf(2 * high);
  }

  private double epsilonOf(double rho) {
    // Every order gives a true bound. The least is where its slope changes sign.
    double low = 1;
    double order = 1 / delta;
    for (int step = 0; step < 64; step++) {
      double middle = Math.sqrt(low) * Math.sqrt(order);
      if (rho * (middle - 1) * (middle - 1) + Math.log(delta * middle) > 0) {
        order = middle;
      } else {
        low = middle;
      }
    }
    return order * rho + Math.log(1 - 1 / order) - Math.log(delta * order) / (order - 1);
  }

  /**
   * An envelope for each cell, which counts only in this generation and window. They are in the
   * order of their bytes, since any other would say something of the cells.
   */
  List<byte[]> seal(Metric metric, long window, long... cells) {
    String info = "hushtally relay 1\0" + metric.name + "\0" + metric.fingerprint + "\0" + window;
    Map<String, byte[]> sorted = new TreeMap<>();
    try {
      for (long cell : cells) {
        byte[] plaintext = ByteBuffer.allocate(4).putInt((int) cell).array();
        byte[] envelope = Hpke.seal(key, info.getBytes(UTF_8), plaintext);
        sorted.put(Hex.of(envelope), envelope);
      }
    } catch (GeneralSecurityException error) {
      throw new IllegalStateException(error);
    }
    return new ArrayList<>(sorted.values());
  }

  private static ECPublicKey publicKey(Object value) {
    String text = JsonText.text(value);
    try {
      Hpke.requirePrimitives();
    } catch (GeneralSecurityException error) {
      throw new IllegalArgumentException("this Java cannot encrypt to it: " + error, error);
    }
    try {
      return Hpke.publicKey(text.length() == 88 ? Base64.getDecoder().decode(text) : Hpke.NONE);
    } catch (GeneralSecurityException | RuntimeException error) { // providers differ
      throw new IllegalArgumentException("it is no uncompressed point of P-256 in base64", error);
    }
  }
}

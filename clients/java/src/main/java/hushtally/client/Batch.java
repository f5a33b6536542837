package hushtally.client;

import java.util.LinkedHashMap;
import java.util.Map;

/** A batch or a relay's post that has been counted. Every attempt sends the same bytes. */
final class Batch {
  final byte[] body;
  final Map<String, Long> fingerprints; // by metric, one for each report
  final long expires;
  final Map<String, Object> route; // empty for a collector

  Batch(byte[] body, Map<String, Long> fingerprints, long expires, Map<String, Object> route) {
    this.body = body;
    this.fingerprints = fingerprints;
    this.expires = expires;
    this.route = route;
  }

  static Batch fromJson(Map<String, Object> saved, Map<String, Object> route) {
    Map<String, Long> fingerprints = new LinkedHashMap<>();
    for (Map.Entry<String, Object> each : JsonText.object(saved.get("fingerprints")).entrySet()) {
      fingerprints.put(each.getKey(), JsonText.whole(each.getValue()));
    }
    byte[] body = Hex.bytes(JsonText.text(saved.get("body")));
    return new Batch(body, fingerprints, JsonText.whole(saved.get("expires")), route);
  }

  Map<String, Object> toJson() {
    Map<String, Object> saved =
        JsonText.objectOf("body", Hex.of(body), "fingerprints", fingerprints, "expires", expires);
    saved.putAll(route);
    return saved;
  }
}

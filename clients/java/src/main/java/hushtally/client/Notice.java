package hushtally.client;

import java.math.BigDecimal;
import java.util.Map;
import java.util.StringJoiner;

/** The text with which an app asks for consent. It is the same in every library. */
final class Notice {
  private Notice() {}

  static String of(Manifest manifest) {
    StringJoiner lines = new StringJoiner("\n");
    lines.add(
        "May this app send usage statistics? Your device adds random noise to each answer before"
            + " sending it. The server also sees your network address. You can withdraw at any"
            + " time.\n");
    for (Metric each : manifest.metrics.values()) {
      lines.add("- " + each.name + (each.description.isEmpty() ? "" : ": ") + each.description);
    }
    Map<String, Object> bounds = Bounds.of(manifest);
    lines.add(
        "\nEpsilon measures what answers can reveal, and smaller is more private. It is at most "
            + roundedUp(JsonText.number(bounds.get("epsilon")))
            + " for one report, and "
            + roundedUp(manifest.deviceEpsilon)
            + " in a year. An update may ask other questions within the same limits, and can add"
            + " to that year's total.");
    if (Bounds.shows(bounds, "segments")) {
      lines.add("Some reports name a group, such as the app's version, without noise.");
    }
    if (Bounds.shows(bounds, "optional")) {
      lines.add("Some reports show, without noise, that you had an answer.");
    }
    if (Bounds.shows(bounds, "linkable")) {
      lines.add(
          "Some reports can show that they came from one device, and when a setting changed.");
    }
    return lines.toString();
  }

  private static String roundedUp(double epsilon) {
    long hundredths = (long) Math.ceil(epsilon * 100 - 1e-6);
    return BigDecimal.valueOf(hundredths, 2).stripTrailingZeros().toPlainString();
  }
}

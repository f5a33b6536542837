package hushtally.client;

import java.math.BigDecimal;
import java.util.Map;
import java.util.StringJoiner;

/** The text with which an app asks for consent. It is the same in every library. */
final class Notice {
  private Notice() {}

  static String of(Manifest manifest) {
    return manifest.relay == null ? direct(manifest) : relayed(manifest, manifest.relay);
  }

  private static String direct(Manifest manifest) {
    StringJoiner lines = new StringJoiner("\n");
    lines.add(
        "May this app send usage statistics? Your device adds random noise to each answer before"
            + " sending it. The server also sees your network address. You can withdraw at any"
            + " time.\n");
    lines.add(questions(manifest));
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

  private static String relayed(Manifest manifest, Relay relay) {
    Map<String, Object> bounds = Bounds.of(manifest);
    StringJoiner lines = new StringJoiner("\n");
    lines.add(
        "May this app send usage statistics? Your device adds random noise to each "
            + "answer, encrypts it, and sends it to a relay at "
            + relay.address.authority
            + ". You can withdraw at any time.\n");
    lines.add(questions(manifest));
    lines.add(
        "\nThe relay cannot read your answers. It sees your network address, the time and which"
            + " questions you answer, and can link your reports to each other. It mixes everyone's"
            + " answers with made-up ones, and we get only that mixture. Everyone else sees only"
            + " totals with more noise.");
    lines.add(
        "Epsilon measures what answers can reveal, and smaller is more private. For what we or"
            + " anyone who reads the totals can learn about whether you took part, it is at most "
            + roundedUp(relay.epsilon)
            + " for each "
            + span(relay.per)
            + ". It is at most "
            + roundedUp(relay.changedEpsilon())
            + " for telling two of your answers apart, which the relay can also try from the"
            + " totals, and for whether you took part while the relay turns reports away. Each"
            + " limit holds except with a chance of 1 in "
            + odds(manifest, relay)
            + ".");
    lines.add(
        "If we and the relay work together, only your device's noise protects you. "
            + "Epsilon is then at most "
            + roundedUp(JsonText.number(bounds.get("epsilon")))
            + " for one report, and "
            + roundedUp(manifest.deviceEpsilon)
            + " in a year.");
    lines.add(
        "An update may ask other questions within the same limits, and can add to these totals.");
    if (Bounds.shows(bounds, "segments")) {
      lines.add("The relay also sees a group, such as the app's version, without noise.");
    }
    if (Bounds.shows(bounds, "linkable")) {
      lines.add(
          "If we and the relay work together, some reports can show that they came from one"
              + " device, and when a setting changed.");
    }
    return lines.toString();
  }

  /** A hundredth is spare, for the slack in the budget's check and for a cover cut at zero. */
  private static long odds(Manifest manifest, Relay relay) {
    double envelopes = 0;
    for (Metric each : manifest.metrics.values()) {
      envelopes += each.envelopesIn(relay.per);
    }
    double chance = Math.max(relay.delta, Math.max(1e-15, envelopes * 1e-18));
    return Math.max(1, (long) (0.99 / chance + 1e-6));
  }

  private static String questions(Manifest manifest) {
    StringJoiner lines = new StringJoiner("\n");
    for (Metric each : manifest.metrics.values()) {
      lines.add("- " + each.name + (each.description.isEmpty() ? "" : ": ") + each.description);
    }
    return lines.toString();
  }

  private static String span(long seconds) {
    long[] lengths = {86_400, 3600, 60, 1};
    String[] units = {"day", "hour", "minute", "second"};
    int at = 0;
    while (seconds % lengths[at] != 0) {
      at++;
    }
    return seconds == lengths[at] ? units[at] : seconds / lengths[at] + " " + units[at] + "s";
  }

  private static String roundedUp(double epsilon) {
    long hundredths = (long) Math.ceil(epsilon * 100 - 1e-6);
    return BigDecimal.valueOf(hundredths, 2).stripTrailingZeros().toPlainString();
  }
}

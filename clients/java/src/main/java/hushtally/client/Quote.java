package hushtally.client;

import java.util.Collection;
import java.util.Map;

/** Writes values for a terminal, where nothing in them may act as a control code. */
final class Quote {
  private static final int LONGEST = 200;
  private static final String ESCAPED = "\b\f\n\r\t";

  private final StringBuilder text = new StringBuilder();

  private Quote() {}

  /** Compact JSON in ASCII, cut short. What JSON cannot hold is a question mark. */
  static String of(Object value) {
    Quote quote = new Quote();
    try {
      quote.write(value);
    } catch (RuntimeException fromTheAppsOwnClass) {
      return "?";
    }
    String whole = ascii(quote.text.toString());
    return whole.length() > LONGEST ? whole.substring(0, LONGEST) + "..." : whole;
  }

  static String ascii(String line) {
    StringBuilder plain = new StringBuilder();
    for (char each : line.toCharArray()) {
      if (each >= ' ' && each <= '~') {
        plain.append(each);
      } else if (ESCAPED.indexOf(each) >= 0) {
        plain.append('\\').append("bfnrt".charAt(ESCAPED.indexOf(each)));
      } else {
        plain.append("\\u").append(Integer.toHexString(0x10000 + each).substring(1));
      }
    }
    return plain.toString();
  }

  private void write(Object given) {
    Object value = Values.unwrapped(given);
    if (value instanceof Map) {
      writeAll('{', ((Map<?, ?>) value).entrySet(), '}');
    } else if (value instanceof Collection) {
      writeAll('[', (Collection<?>) value, ']');
    } else if (value instanceof Number && Double.isFinite(JsonText.number(value))) {
      String digits = Choices.label(value);
      text.append(digits != null ? digits : value);
    } else if (Choices.isText(value)) {
      text.append('"').append(value.toString().replaceAll("[\"\\\\]", "\\\\$0")).append('"');
    } else {
      text.append(value == null || value instanceof Boolean ? value : "?");
    }
  }

  private void writeAll(char opening, Collection<?> members, char closing) {
    text.append(opening);
    String separator = "";
    for (Object each : members) {
      if (text.length() > LONGEST) {
        return; // which also ends a list that holds itself
      }
      text.append(separator);
      separator = ",";
      if (opening == '{') {
        write(((Map.Entry<?, ?>) each).getKey());
        text.append(':');
      }
      write(opening == '{' ? ((Map.Entry<?, ?>) each).getValue() : each);
    }
    text.append(closing);
  }
}

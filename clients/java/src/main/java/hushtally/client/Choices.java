package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.text.Normalizer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;

/** A closed list. Text matches an entry if the two are equal in NFC. */
final class Choices {
  private static final String NO_AND_YES = "no yes,false true,off on,n y,disabled enabled";

  final List<String> listed = new ArrayList<>();
  private final Map<String, String> byNormalText = new HashMap<>();

  Choices(Object entries) {
    for (Object each : JsonText.list(entries)) {
      listed.add(JsonText.text(each));
      byNormalText.put(JsonText.text(normalText(each)), (String) each);
    }
  }

  static boolean isText(Object value) {
    return value instanceof CharSequence || value instanceof Character || value instanceof Enum;
  }

  /** Text or an enum constant as a string in NFC. Null for all else, and for a lone surrogate. */
  static String normalText(Object value) {
    if (!isText(value)) {
      return null;
    }
    String text = value.toString();
    byte[] encoded = text.getBytes(UTF_8);
    if (!new String(encoded, UTF_8).equals(text)) {
      return null;
    }
    // ASCII is in NFC already, and loading the normalizer would slow an app's start.
    return encoded.length == text.length() ? text : Normalizer.normalize(text, Normalizer.Form.NFC);
  }

  /** What to look for in a closed list: text, or the digits of a whole number. */
  static String label(Object value) {
    if (value instanceof Number) {
      double number = ((Number) value).doubleValue();
      boolean isWhole = number == Math.rint(number) && Math.abs(number) < 0x1p53;
      return isWhole ? Long.toString((long) number) : null;
    }
    return normalText(value);
  }

  /** The matching entry as the list spells it, or null. */
  String find(Object value) {
    if (value instanceof Boolean) {
      return meaning((Boolean) value);
    }
    String found = byNormalText.get(label(value));
    return found == null && value instanceof Enum ? named(((Enum<?>) value).name()) : found;
  }

  private String meaning(boolean isYes) {
    for (String pair : (size() == 2 ? NO_AND_YES + ",0 1" : NO_AND_YES).split(",")) {
      String no = inAnyCase(pair.split(" ")[0]);
      String yes = inAnyCase(pair.split(" ")[1]);
      if (no != null && yes != null) {
        return isYes ? yes : no;
      }
    }
    return null;
  }

  private String inAnyCase(String word) {
    Pattern spelling = Pattern.compile(word, Pattern.CASE_INSENSITIVE);
    return listed.stream()
        .filter(each -> spelling.matcher(each).matches())
        .findFirst()
        .orElse(null);
  }

  /** Java spells the constant for "vs-code" as VS_CODE. Null unless exactly one entry fits. */
  private String named(String constant) {
    List<String> fitting = new ArrayList<>(listed);
    fitting.removeIf(each -> !each.replaceAll("[-. ]", "_").equalsIgnoreCase(constant));
    return fitting.size() == 1 ? fitting.get(0) : byNormalText.get(constant);
  }

  int size() {
    return listed.size();
  }
}

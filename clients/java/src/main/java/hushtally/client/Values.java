package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;

/** Checks what an app records, and decides what is reported in place of a bad or missing value. */
final class Values {
  /** The valid part of a value, or null, and whether all of it was valid. */
  static final class Reading {
    final Object valid;
    final boolean isWhole;

    Reading(Object valid, boolean isWhole) {
      this.valid = valid;
      this.isWhole = isWhole;
    }
  }

  // These keep the file of values small, so that saving it cannot fail because of one value.
  private static final int LONGEST_TEXT = 2048;
  private static final int MOST_OPEN_ITEMS = 256;

  private Values() {}

  /** The result shares nothing with the app's value, which may change later. */
  static Reading read(Metric metric, Object given) {
    Object value = unwrapped(given);
    Object single = null;
    if (metric.kind == Metric.Kind.TABLE && value instanceof Map) {
      return readTable(metric, (Map<?, ?>) value);
    } else if (metric.kind == Metric.Kind.SET && value instanceof Iterable) {
      return readSet(metric, (Iterable<?>) value);
    } else if (metric.hasNone && Metric.NO_NUMBER.equals(Choices.normalText(value))) {
      single = Metric.NO_NUMBER;
    } else if (metric.kind == Metric.Kind.NUMBER && value instanceof Number) {
      single = clamped(metric, ((Number) value).doubleValue());
    } else if (metric.kind == Metric.Kind.CHOICE || metric.kind == Metric.Kind.TEXT) {
      single = text(metric, value);
    }
    return new Reading(single, single != null);
  }

  /** Each item once, in the order of arrival. That order must not change a lasting report. */
  static List<Object> united(Metric metric, List<?> items) {
    List<Object> distinct = new ArrayList<>(new LinkedHashSet<>(items));
    if (metric.isLasting) {
      // In hex, UTF-8 sorts by code point. Java's own order of strings does not.
      Map<String, Object> sorted = new TreeMap<>();
      for (Object item : distinct) {
        sorted.put(Hex.of(Choices.normalText(item).getBytes(UTF_8)), item);
      }
      distinct = new ArrayList<>(sorted.values());
    }
    int most = metric.values.size() > 0 ? metric.values.size() : MOST_OPEN_ITEMS;
    return distinct.subList(0, Math.min(distinct.size(), most));
  }

  /** The valid value to randomize. What was held is checked again, since an app gets upgraded. */
  static Object reported(Metric metric, Object held, Coins coins) {
    Object value = read(metric, held).valid;
    Object fallback = read(metric, metric.defaultValue).valid;
    if (metric.kind != Metric.Kind.TABLE) {
      return first(value, fallback, anyValue(metric, coins));
    }
    Map<String, Object> row = new LinkedHashMap<>();
    for (Map.Entry<String, Choices> field : metric.fields.entrySet()) {
      String name = field.getKey();
      String standIn = anyOf(field.getValue(), coins);
      row.put(name, first(fieldOf(value, name), fieldOf(fallback, name), standIn));
    }
    return row;
  }

  /** The valid part holds null for each field that was given a bad value. */
  private static Reading readTable(Metric metric, Map<?, ?> table) {
    Map<String, Object> given = new LinkedHashMap<>();
    for (Map.Entry<?, ?> each : table.entrySet()) {
      String name = metric.fieldNames.find(each.getKey());
      if (name != null) {
        given.put(name, metric.fields.get(name).find(unwrapped(each.getValue())));
      }
    }
    return new Reading(given, given.size() == table.size() && !given.containsValue(null));
  }

  private static Reading readSet(Metric metric, Iterable<?> given) {
    List<String> items = new ArrayList<>();
    boolean isWhole = true;
    for (Object each : given) {
      Object value = unwrapped(each);
      String item = value instanceof Boolean ? null : text(metric, value);
      if (item != null && !item.isEmpty() && !item.contains(Metric.JOINER)) {
        items.add(item);
      } else {
        isWhole = false;
      }
    }
    return new Reading(united(metric, items), isWhole);
  }

  static Object unwrapped(Object given) {
    Object value = given instanceof Optional ? ((Optional<?>) given).orElse(null) : given;
    return value instanceof Object[] ? Arrays.asList((Object[]) value) : value;
  }

  private static Double clamped(Metric metric, double number) {
    return Double.isNaN(number) ? null : Math.min(Math.max(number, metric.lowest), metric.highest);
  }

  private static String text(Metric metric, Object value) {
    if (metric.values.size() > 0) {
      return metric.values.find(value);
    }
    String text = Choices.normalText(value);
    if (text == null || text.codePointCount(0, text.length()) <= LONGEST_TEXT) {
      return text;
    }
    return text.substring(0, text.offsetByCodePoints(0, LONGEST_TEXT));
  }

  private static Object first(Object value, Object fallback, Object random) {
    return value != null ? value : fallback != null ? fallback : random;
  }

  private static Object fieldOf(Object table, String name) {
    return table == null ? null : JsonText.object(table).get(name);
  }

  private static String anyOf(Choices choices, Coins coins) {
    return choices.listed.get(coins.below(choices.size()));
  }

  private static Object anyValue(Metric metric, Coins coins) {
    switch (metric.kind) {
      case SET:
        return Collections.emptyList();
      case NUMBER:
        return metric.lowest + coins.uniform() * (metric.highest - metric.lowest);
      case CHOICE:
        return anyOf(metric.values, coins);
      default:
        StringBuilder digits = new StringBuilder();
        while (digits.length() < 16) {
          digits.append(Character.forDigit(coins.below(16), 16));
        }
        return digits.toString();
    }
  }
}

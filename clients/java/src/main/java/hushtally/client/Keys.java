package hushtally.client;

import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;

/** Reads one object of a manifest. Each IllegalArgumentException names the key at fault. */
final class Keys {
  private final Map<String, Object> object;
  private final String owner;
  private final Set<String> unread;

  Keys(Object object, String owner) {
    if (!(object instanceof Map)) {
      throw new IllegalArgumentException(owner + " is not an object");
    }
    this.object = JsonText.object(object);
    this.owner = owner;
    unread = new TreeSet<>(this.object.keySet());
  }

  <T> T get(String key, Function<Object, T> read) {
    if (!object.containsKey(key)) {
      throw new IllegalArgumentException(owner + " lacks the key " + key);
    }
    unread.remove(key);
    try {
      return read.apply(object.get(key));
    } catch (IllegalArgumentException error) {
      throw wrong(key, error.getMessage());
    }
  }

  <T> T orNull(String key, Function<Object, T> read) {
    return get(key, value -> value == null ? null : read.apply(value));
  }

  boolean has(String key) {
    return object.containsKey(key);
  }

  boolean flag(String key) {
    return get(key, value -> JsonText.as(Boolean.class, value));
  }

  /** An unknown key may hold a rule that this library cannot keep. */
  void refuseUnread() {
    if (!unread.isEmpty()) {
      throw wrong(unread.iterator().next(), "it needs a later version of hushtally-client");
    }
  }

  IllegalArgumentException wrong(String key, String cause) {
    return new IllegalArgumentException("the key " + key + " of " + owner + " is wrong: " + cause);
  }

  static long whole(Object value) {
    if (JsonText.number(value) != JsonText.whole(value)) {
      throw new IllegalArgumentException("a number is not whole");
    }
    return JsonText.whole(value);
  }

  static long count(Object value) {
    if (whole(value) < 1) {
      throw new IllegalArgumentException("a number is below 1");
    }
    return whole(value);
  }

  static double positive(Object value) {
    if (amount(value) == 0) {
      throw new IllegalArgumentException("a number is 0");
    }
    return amount(value);
  }

  static double amount(Object value) {
    double number = JsonText.number(value);
    if (number < 0 || Double.isInfinite(number)) {
      throw new IllegalArgumentException("a number is negative or infinite");
    }
    return number;
  }
}

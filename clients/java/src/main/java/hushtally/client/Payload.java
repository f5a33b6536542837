package hushtally.client;

import java.util.function.IntPredicate;

/** The randomized fields of a report. Those that a mechanism does not set are left out. */
final class Payload {
  long cohort;
  long index;
  byte[] bits = {};
  long[] indexes = {};

  Payload cohort(long cohort) {
    this.cohort = cohort;
    return this;
  }

  Payload index(long index) {
    this.index = index;
    return this;
  }

  Payload bit(boolean isSet) {
    return bits(1, at -> isSet);
  }

  /** Bit i is bit i % 8 of byte i / 8. The length never depends on which bits are set. */
  Payload bits(int count, IntPredicate isSet) {
    bits = new byte[(count + 7) / 8];
    for (int at = 0; at < count; at++) {
      bits[at / 8] |= (byte) ((isSet.test(at) ? 1 : 0) << (at % 8));
    }
    return this;
  }

  /** A relayed answer, with one cell for each envelope. */
  long[] cells() {
    return indexes.length > 0 ? indexes : new long[] {index};
  }

  Payload indexes(int[] ascending) {
    indexes = new long[ascending.length];
    for (int at = 0; at < ascending.length; at++) {
      indexes[at] = ascending[at];
    }
    return this;
  }
}

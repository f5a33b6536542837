package hushtally.client;

import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.util.BitSet;
import java.util.function.IntFunction;

/**
 * Draws from a source of uniform numbers, which is fresh or is remembered. Each draw takes the
 * source's next number, so a change of order would redraw lasting noise.
 */
final class Coins {
  static final Coins FRESH = new Coins(Coins::freshUniforms);
  private static final SecureRandom RANDOM = new SecureRandom();

  private final IntFunction<double[]> source;

  Coins(IntFunction<double[]> source) {
    this.source = source;
  }

  /** Fresh bytes from the system's cryptographic generator. */
  static byte[] bytes(int count) {
    byte[] drawn = new byte[count];
    RANDOM.nextBytes(drawn);
    return drawn;
  }

  /** A number in [0, 1) from the word's top 53 bits. */
  static double uniformOf(long word) {
    return (word >>> 11) * 0x1p-53;
  }

  double[] uniforms(int count) {
    return source.apply(count);
  }

  double uniform() {
    return uniforms(1)[0];
  }

  /** Rounding makes true likelier, so callers ask for the outcome that adds noise. */
  boolean chance(double probability) {
    return uniform() < probability;
  }

  /** A whole number from 0. No number's chance is off by more than 2^-52. */
  int below(int limit) {
    return (int) (uniform() * limit);
  }

  /** A uniform subset in ascending order, by Floyd's method. */
  int[] distinctBelow(int limit, int count) {
    BitSet chosen = new BitSet(limit);
    for (int last = limit - count; last < limit; last++) {
      int drawn = below(last + 1);
      chosen.set(chosen.get(drawn) ? last : drawn);
    }
    return chosen.stream().toArray();
  }

  private static double[] freshUniforms(int count) {
    ByteBuffer words = ByteBuffer.wrap(bytes(8 * count));
    double[] numbers = new double[count];
    for (int at = 0; at < count; at++) {
      numbers[at] = uniformOf(words.getLong());
    }
    return numbers;
  }
}

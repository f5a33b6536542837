package hushtally.client;

/** SHAKE-256 of FIPS 202, which neither Java 11 nor Android offers. */
final class Shake256 {
  private static final int RATE_BYTES = 136;

  private Shake256() {}

  /** The first {@code 8 * count} bytes of the output, as little-endian words. */
  static long[] words(byte[] message, int count) {
    return words(message, count, RATE_BYTES);
  }

  /** The same at any rate. SHAKE-128's is 168 bytes. */
  static long[] words(byte[] message, int count, int rateBytes) {
    long[] lanes = new long[25];
    int filled = 0;
    for (byte each : message) {
      absorb(lanes, filled++, each & 0xff);
      if (filled == rateBytes) {
        permute(lanes);
        filled = 0;
      }
    }
    absorb(lanes, filled, 0x1f);
    absorb(lanes, rateBytes - 1, 0x80);
    long[] output = new long[count];
    for (int at = 0; at < count; at += rateBytes / 8) {
      permute(lanes);
      System.arraycopy(lanes, 0, output, at, Math.min(rateBytes / 8, count - at));
    }
    return output;
  }

  private static void absorb(long[] lanes, int position, long value) {
    lanes[position / 8] ^= value << (position % 8 * 8);
  }

  /** Keccak-f[1600]. The lane at (x, y) is {@code lanes[x + 5 * y]}. */
  private static void permute(long[] lanes) {
    long[] row = new long[5];
    int register = 1;
    for (int round = 0; round < 24; round++) {
      theta(lanes, row);
      rhoAndPi(lanes);
      chi(lanes, row);
      // Iota: a shift register gives the seven bits of the round's constant.
      for (int bit = 0; bit < 7; bit++) {
        lanes[0] ^= (register & 1L) << ((1 << bit) - 1);
        register = (register << 1) ^ ((register >> 7) * 0x171);
      }
    }
  }

  private static void theta(long[] lanes, long[] parities) {
    for (int x = 0; x < 5; x++) {
      parities[x] = lanes[x] ^ lanes[x + 5] ^ lanes[x + 10] ^ lanes[x + 15] ^ lanes[x + 20];
    }
    for (int x = 0; x < 5; x++) {
      long change = parities[(x + 4) % 5] ^ Long.rotateLeft(parities[(x + 1) % 5], 1);
      for (int at = x; at < 25; at += 5) {
        lanes[at] ^= change;
      }
    }
  }

  private static void rhoAndPi(long[] lanes) {
    int x = 1;
    int y = 0;
    long moving = lanes[1];
    for (int step = 1; step <= 24; step++) {
      int nextY = (2 * x + 3 * y) % 5;
      x = y;
      y = nextY;
      long displaced = lanes[x + 5 * y];
      lanes[x + 5 * y] = Long.rotateLeft(moving, step * (step + 1) / 2);
      moving = displaced;
    }
  }

  private static void chi(long[] lanes, long[] row) {
    for (int first = 0; first < 25; first += 5) {
      System.arraycopy(lanes, first, row, 0, 5);
      for (int x = 0; x < 5; x++) {
        lanes[first + x] = row[x] ^ (~row[(x + 1) % 5] & row[(x + 2) % 5]);
      }
    }
  }
}

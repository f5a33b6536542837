package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.security.GeneralSecurityException;
import java.util.Arrays;
import java.util.function.IntFunction;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** One device's lasting coins for one metric. A change here would redraw everybody's noise. */
final class Memory {
  private final byte[] secret;
  private final String scope;

  Memory(byte[] secret, String metric, long fingerprint) {
    this.secret = secret;
    this.scope = metric + "\0" + fingerprint;
  }

  /** Numbers in [0, 1), which are the same whenever the purpose and the key are. */
  double[] uniforms(String purpose, String key, int count) {
    long[] words = Shake256.words(hmac(hmac(secret, scope), purpose + "\0" + key), count);
    double[] numbers = new double[count];
    for (int at = 0; at < count; at++) {
      numbers[at] = Coins.uniformOf(words[at]);
    }
    return numbers;
  }

  /** Coins that hand out those numbers in turn. */
  Coins coins(String purpose, String key) {
    return new Coins(
        new IntFunction<double[]>() {
          private double[] known = {};
          private int used;

          @Override
          public double[] apply(int count) {
            used += count;
            if (used > known.length) {
              known = uniforms(purpose, key, 2 * used); // which begin as before
            }
            return Arrays.copyOfRange(known, used - count, used);
          }
        });
  }

  private static byte[] hmac(byte[] key, String message) {
    try {
      Mac mac = Mac.getInstance("HmacSHA256");
      mac.init(new SecretKeySpec(key, mac.getAlgorithm()));
      return mac.doFinal(message.getBytes(UTF_8));
    } catch (GeneralSecurityException error) {
      throw new IllegalStateException(error);
    }
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyPair;
import java.security.interfaces.ECPublicKey;
import java.security.spec.ECFieldFp;
import java.security.spec.ECPrivateKeySpec;
import java.security.spec.EllipticCurve;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import javax.crypto.Cipher;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** RFC 9180's vector for this suite is read from Go's installation, so `go` must be on the path. */
class HpkeTest {
  private static final int MESSAGES = 1000;
  private static Map<String, Object> vector;

  @BeforeAll
  static void readVector() throws IOException {
    Process go = new ProcessBuilder("go", "env", "GOROOT").start();
    String root = new String(go.getInputStream().readAllBytes(), UTF_8).trim();
    String all = Files.readString(Path.of(root, "src/crypto/hpke/testdata/rfc9180.json"));
    Map<String, Long> suite = Map.of("mode", 0L, "kem_id", 16L, "kdf_id", 1L, "aead_id", 1L);
    vector =
        JsonText.list(JsonText.parseObject("{\"all\": " + all + "}").get("all")).stream()
            .map(JsonText::object)
            .filter(each -> each.entrySet().containsAll(suite.entrySet()))
            .findFirst()
            .orElseThrow();
  }

  /** Go keeps one SHAKE-128 of all the ciphertexts, and draws the inputs from another. */
  @Test
  void sealsAsTheRfcDoes() throws GeneralSecurityException {
    Hpke sender = new Hpke(Hpke.publicKey(given("pkRm")), ephemeral(), given("info"));
    assertArrayEquals(given("enc"), sender.encapsulated);
    ByteBuffer inputs = shake128(Hpke.NONE, MESSAGES * 2 * 256);
    ByteArrayOutputStream ciphertexts = new ByteArrayOutputStream();
    for (int number = 0; number < MESSAGES; number++) {
      ByteBuffer nonce = ByteBuffer.wrap(sender.baseNonce.clone());
      Cipher cipher = sender.cipher(nonce.putInt(8, nonce.getInt(8) ^ number).array());
      cipher.updateAAD(next(inputs));
      ciphertexts.writeBytes(cipher.doFinal(next(inputs)));
    }
    byte[] accumulated = shake128(ciphertexts.toByteArray(), 16).array();
    assertArrayEquals(given("encryptions_accumulated"), accumulated);
  }

  @Test
  void refusesAnythingButAnUncompressedPointOfTheCurve() {
    byte[] valid = given("pkRm");
    byte[] offTheCurve = valid.clone();
    offTheCurve[64] ^= 1;
    byte[] hybrid = valid.clone();
    hybrid[0] = 6;
    byte[] compressed = Arrays.copyOf(valid, 33);
    compressed[0] = 2;
    byte[] zeros = Arrays.copyOf(new byte[] {4}, 65);
    byte[] tooLong = Arrays.copyOf(valid, 66);
    for (byte[] each : List.of(offTheCurve, hybrid, compressed, zeros, tooLong, Hpke.NONE)) {
      assertThrows(GeneralSecurityException.class, () -> Hpke.publicKey(each));
    }
  }

  @Test
  void coordinatesKeepTheirLeadingZerosAndAreBelowThePrime() throws GeneralSecurityException {
    EllipticCurve curve = Hpke.publicKey(given("pkRm")).getParams().getCurve();
    BigInteger prime = ((ECFieldFp) curve.getField()).getP();
    BigInteger atZero = curve.getB().modPow(prime.add(BigInteger.ONE).shiftRight(2), prime);
    String point = String.format("04%064x%064x", BigInteger.ZERO, atZero);
    assertEquals(point, Hex.of(Hpke.pointOf(Hpke.publicKey(Hex.bytes(point)))));
    byte[] unreduced = Hex.bytes(String.format("04%064x%064x", prime, atZero));
    assertThrows(GeneralSecurityException.class, () -> Hpke.publicKey(unreduced));
  }

  /** DeriveKeyPair, whose first candidate fits this vector. */
  private static KeyPair ephemeral() throws GeneralSecurityException {
    byte[] extracted = Hpke.extract(Hpke.KEM, Hpke.NONE, "dkp_prk", given("ikmE"));
    byte[] scalar = Hpke.expand(Hpke.KEM, extracted, "candidate", new byte[1], 32);
    ECPublicKey point = Hpke.publicKey(given("enc"));
    ECPrivateKeySpec secret = new ECPrivateKeySpec(new BigInteger(1, scalar), point.getParams());
    return new KeyPair(point, KeyFactory.getInstance("EC").generatePrivate(secret));
  }

  private static ByteBuffer shake128(byte[] message, int length) {
    ByteBuffer output = ByteBuffer.allocate(length).order(ByteOrder.LITTLE_ENDIAN);
    output.asLongBuffer().put(Shake256.words(message, length / 8, 168));
    return output;
  }

  private static byte[] next(ByteBuffer inputs) {
    byte[] input = new byte[inputs.get() & 0xff];
    inputs.get(input);
    return input;
  }

  private static byte[] given(String key) {
    return Hex.bytes(JsonText.text(vector.get(key)));
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.ByteArrayOutputStream;
import java.math.BigInteger;
import java.security.GeneralSecurityException;
import java.security.KeyFactory;
import java.security.KeyPair;
import java.security.KeyPairGenerator;
import java.security.interfaces.ECPublicKey;
import java.security.spec.ECFieldFp;
import java.security.spec.EllipticCurve;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.X509EncodedKeySpec;
import java.util.Arrays;
import javax.crypto.Cipher;
import javax.crypto.KeyAgreement;
import javax.crypto.Mac;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/**
 * The sender of HPKE (RFC 9180) in base mode, with DHKEM(P-256, HKDF-SHA256), HKDF-SHA256 and
 * AES-128-GCM. Every primitive is the platform's.
 */
final class Hpke {
  static final byte[] KEM = concat(ascii("KEM"), Hex.bytes("0010"));
  static final byte[] NONE = {};
  private static final byte[] SUITE = concat(ascii("HPKE"), Hex.bytes("001000010001"));
  private static final byte[] VERSION = ascii("HPKE-v1");
  private static final String HMAC = "HmacSHA256";
  private static final String AEAD = "AES/GCM/NoPadding";
  // What precedes the point in the X.509 encoding of a P-256 key.
  private static final byte[] X509_HEAD =
      Hex.bytes("3059301306072a8648ce3d020106082a8648ce3d030107034200");
  private static final int WORD = 32; // the bytes of a coordinate, and of a hash
  private static final int POINT_BYTES = 1 + 2 * WORD;
  private static final byte UNCOMPRESSED = 4;

  final byte[] encapsulated;
  final byte[] baseNonce;
  private final SecretKeySpec key;

  /** SetupBaseS. An ephemeral key must serve only once. */
  Hpke(ECPublicKey recipient, KeyPair ephemeral, byte[] info) throws GeneralSecurityException {
    KeyAgreement agreement = KeyAgreement.getInstance("ECDH");
    agreement.init(ephemeral.getPrivate());
    agreement.doPhase(recipient, true);
    encapsulated = pointOf((ECPublicKey) ephemeral.getPublic());
    byte[] extracted = extract(KEM, NONE, "eae_prk", agreement.generateSecret());
    byte[] both = concat(encapsulated, pointOf(recipient));
    byte[] shared = expand(KEM, extracted, "shared_secret", both, WORD);

    byte[] baseMode = {0};
    byte[] noPresharedKey = extract(SUITE, NONE, "psk_id_hash", NONE);
    byte[] context = concat(baseMode, noPresharedKey, extract(SUITE, NONE, "info_hash", info));
    byte[] secret = extract(SUITE, shared, "secret", NONE);
    key = new SecretKeySpec(expand(SUITE, secret, "key", context, 16), "AES");
    baseNonce = expand(SUITE, secret, "base_nonce", context, 12);
  }

  /** A new ephemeral key's point, and then the ciphertext. */
  static byte[] seal(ECPublicKey recipient, byte[] info, byte[] plaintext)
      throws GeneralSecurityException {
    KeyPairGenerator generator = KeyPairGenerator.getInstance("EC");
    generator.initialize(recipient.getParams());
    Hpke sender = new Hpke(recipient, generator.generateKeyPair(), info);
    return concat(sender.encapsulated, sender.cipher(sender.baseNonce).doFinal(plaintext));
  }

  /** Fails on a platform that lacks one, such as a Java that was linked without jdk.crypto.ec. */
  static void requirePrimitives() throws GeneralSecurityException {
    KeyPairGenerator.getInstance("EC");
    KeyAgreement.getInstance("ECDH");
    Mac.getInstance(HMAC);
    Cipher.getInstance(AEAD);
  }

  /** Refuses anything but an uncompressed point of the curve, which not every provider does. */
  static ECPublicKey publicKey(byte[] point) throws GeneralSecurityException {
    if (point.length != POINT_BYTES || point[0] != UNCOMPRESSED) {
      throw new InvalidKeySpecException("the point is not uncompressed");
    }
    X509EncodedKeySpec encoded = new X509EncodedKeySpec(concat(X509_HEAD, point));
    ECPublicKey key = (ECPublicKey) KeyFactory.getInstance("EC").generatePublic(encoded);
    EllipticCurve curve = key.getParams().getCurve();
    BigInteger prime = ((ECFieldFp) curve.getField()).getP();
    BigInteger x = new BigInteger(1, Arrays.copyOfRange(point, 1, 1 + WORD));
    BigInteger y = new BigInteger(1, Arrays.copyOfRange(point, 1 + WORD, POINT_BYTES));
    BigInteger square = x.pow(2).add(curve.getA()).multiply(x).add(curve.getB());
    if (x.max(y).compareTo(prime) >= 0 || y.pow(2).subtract(square).mod(prime).signum() != 0) {
      throw new InvalidKeySpecException("the point is not on the curve");
    }
    return key;
  }

  static byte[] pointOf(ECPublicKey key) {
    BigInteger head = BigInteger.valueOf(UNCOMPRESSED).shiftLeft(8 * WORD);
    return head.or(key.getW().getAffineX())
        .shiftLeft(8 * WORD)
        .or(key.getW().getAffineY())
        .toByteArray();
  }

  Cipher cipher(byte[] nonce) throws GeneralSecurityException {
    Cipher cipher = Cipher.getInstance(AEAD);
    cipher.init(Cipher.ENCRYPT_MODE, key, new GCMParameterSpec(128, nonce));
    return cipher;
  }

  /** LabeledExtract. HKDF takes zeros for no salt, and Java refuses an empty key. */
  static byte[] extract(byte[] suite, byte[] salt, String label, byte[] material)
      throws GeneralSecurityException {
    return hmac(Arrays.copyOf(salt, WORD), concat(VERSION, suite, ascii(label), material));
  }

  /** LabeledExpand, for no more than one hash's length. */
  static byte[] expand(byte[] suite, byte[] key, String label, byte[] info, int length)
      throws GeneralSecurityException {
    byte[] size = {0, (byte) length};
    byte[] firstBlock = {1};
    byte[] labeled = concat(size, VERSION, suite, ascii(label), info, firstBlock);
    return Arrays.copyOf(hmac(key, labeled), length);
  }

  static byte[] concat(byte[]... parts) {
    ByteArrayOutputStream whole = new ByteArrayOutputStream();
    for (byte[] each : parts) {
      whole.write(each, 0, each.length);
    }
    return whole.toByteArray();
  }

  private static byte[] hmac(byte[] key, byte[] message) throws GeneralSecurityException {
    Mac mac = Mac.getInstance(HMAC);
    mac.init(new SecretKeySpec(key, HMAC));
    return mac.doFinal(message);
  }

  private static byte[] ascii(String text) {
    return text.getBytes(US_ASCII);
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.util.List;

/** Writes the protobuf messages of protos/. A runtime would outweigh this library. */
final class Wire {
  private static final int FIXED64 = 1;
  private static final int DELIMITED = 2;
  private static final int FIXED32 = 5;

  private final ByteArrayOutputStream out = new ByteArrayOutputStream();

  private Wire() {}

  static byte[] report(
      String metric, long fingerprint, long time, String segment, Payload payload) {
    Wire indexes = new Wire();
    for (long each : payload.indexes) {
      indexes.varint(each);
    }
    Wire report = new Wire();
    report.bytes(1, metric.getBytes(UTF_8));
    report.number(2, time);
    report.number(3, payload.cohort);
    report.number(4, payload.index);
    report.bytes(5, payload.bits);
    report.fixed(6, FIXED32, fingerprint);
    report.bytes(7, segment.getBytes(UTF_8));
    report.bytes(8, indexes.out.toByteArray());
    return report.out.toByteArray();
  }

  static byte[] batch(List<byte[]> reports, byte[] id) {
    Wire batch = new Wire();
    for (byte[] each : reports) {
      batch.delimited(1, each);
    }
    batch.bytes(2, id);
    return batch.out.toByteArray();
  }

  static byte[] part(Metric metric, long window, String segment, List<byte[]> envelopes) {
    Wire part = new Wire();
    part.bytes(1, metric.name.getBytes(UTF_8));
    part.fixed(2, FIXED32, metric.fingerprint);
    part.number(3, window);
    part.number(4, metric.cells);
    part.fixed(5, FIXED64, Double.doubleToLongBits(metric.sigma));
    part.bytes(6, segment.getBytes(UTF_8));
    for (byte[] each : envelopes) {
      part.delimited(7, each);
    }
    return part.out.toByteArray();
  }

  static byte[] post(byte[] publicKey, List<byte[]> parts) {
    Wire post = new Wire();
    post.bytes(1, publicKey);
    for (byte[] each : parts) {
      post.delimited(2, each);
    }
    return post.out.toByteArray();
  }

  private void number(int field, long number) {
    if (number != 0) {
      out.write(field << 3);
      varint(number);
    }
  }

  private void fixed(int field, int type, long number) {
    if (number != 0) {
      out.write(field << 3 | type);
      for (int shift = 0; shift < (type == FIXED32 ? 32 : 64); shift += 8) {
        out.write((int) (number >>> shift));
      }
    }
  }

  private void bytes(int field, byte[] content) {
    if (content.length > 0) {
      delimited(field, content);
    }
  }

  private void delimited(int field, byte[] content) {
    out.write(field << 3 | DELIMITED);
    varint(content.length);
    out.write(content, 0, content.length);
  }

  private void varint(long number) {
    long rest = number;
    for (; rest >>> 7 != 0; rest >>>= 7) {
      out.write((int) rest | 128);
    }
    out.write((int) rest);
  }
}

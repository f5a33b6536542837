package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** An HTTP/1 response. It reads a bounded number of bytes, whatever the server sends. */
final class Answer {
  private static final int LONGEST = 1 << 20;

  private final InputStream in;
  private final Map<String, String> headers = new HashMap<>();
  private int bytesRead;
  private int status;

  /** Reads the status and the headers, and not a byte more. */
  Answer(InputStream in) throws IOException {
    this.in = in;
    do {
      String first = line();
      if (!first.matches("(?s)HTTP/1\\.[01] [1-9][0-9]{2}( .*)?")) {
        throw new IOException("the answer is not HTTP");
      }
      status = Integer.parseInt(first.substring(9, 12));
      headers.clear();
      for (String line = line(); !line.isEmpty(); line = line()) {
        String[] parts = line.toLowerCase(Locale.ROOT).split(":", 2);
        headers.putIfAbsent(parts[0], parts[parts.length - 1].trim());
      }
    } while (status < 200);
  }

  int status() {
    return status;
  }

  /** Whether a post has arrived. A web page, such as a network's login page, does not show that. */
  boolean isReceipt() {
    return status / 100 == 2 && !header("content-type").matches("(?s)text/html\\s*(;.*)?");
  }

  /** In seconds, or 0 if the header is missing or holds a date. */
  double retryAfter() {
    String seconds = header("retry-after");
    return seconds.matches("[0-9]+") ? Double.parseDouble(seconds) : 0;
  }

  String readBody() throws IOException {
    ByteArrayOutputStream body = new ByteArrayOutputStream();
    if (header("transfer-encoding").equals("chunked")) {
      for (int size = size(line(), 16); size > 0; size = size(line(), 16)) {
        copy(size, body);
        line();
      }
    } else if (headers.containsKey("content-length")) {
      copy(size(header("content-length"), 10), body);
    } else {
      for (int each = next(); each >= 0; each = next()) {
        body.write(each);
      }
    }
    return new String(body.toByteArray(), UTF_8);
  }

  private String header(String name) {
    return headers.getOrDefault(name, "");
  }

  private static int size(String text, int radix) throws IOException {
    try {
      return Integer.parseInt(text.split(";", 2)[0].trim(), radix);
    } catch (NumberFormatException error) {
      throw new IOException("the answer's length is not a number", error);
    }
  }

  private void copy(int count, ByteArrayOutputStream body) throws IOException {
    for (int at = 0; at < count; at++) {
      body.write(required());
    }
  }

  private String line() throws IOException {
    StringBuilder line = new StringBuilder();
    for (int each = required(); each != '\n'; each = required()) {
      line.append((char) each);
    }
    return line.toString().trim();
  }

  private int required() throws IOException {
    int each = next();
    if (each < 0) {
      throw new EOFException("the answer is cut short");
    }
    return each;
  }

  private int next() throws IOException {
    if (++bytesRead > LONGEST) {
      throw new IOException("the answer is too long");
    }
    return in.read();
  }
}

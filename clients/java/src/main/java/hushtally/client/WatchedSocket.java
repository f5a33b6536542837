package hushtally.client;

import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.SocketTimeoutException;

/**
 * Tells an attempt when it waits for the network. It lies beneath TLS, whose first handshake in a
 * new JVM computes for so long that it would pass for silence.
 */
final class WatchedSocket extends Socket {
  private static final int TIMEOUT_MILLIS = 10_000;

  private final Attempt attempt;
  private long waitedMillis;

  WatchedSocket(Proxy proxy, Attempt attempt) {
    super(proxy);
    this.attempt = attempt;
  }

  void open(InetSocketAddress target) throws IOException {
    setSoTimeout(TIMEOUT_MILLIS);
    setTcpNoDelay(true);
    connect(target, TIMEOUT_MILLIS);
  }

  @Override
  public InputStream getInputStream() throws IOException {
    return new FilterInputStream(super.getInputStream()) {
      @Override
      public int read() throws IOException {
        return watched(() -> in.read());
      }

      @Override
      public int read(byte[] buffer, int offset, int length) throws IOException {
        return watched(() -> in.read(buffer, offset, length));
      }
    };
  }

  @Override
  public void close() {
    try {
      super.close();
    } catch (IOException error) {
      Log.fine("cannot close a connection: " + error);
    }
  }

  /** The waits add up, or an answer that comes a byte at a time would never time out. */
  private int watched(Attempt.NetworkCall<Integer> read) throws IOException {
    if (waitedMillis >= TIMEOUT_MILLIS) {
      throw new SocketTimeoutException("the answer is too slow");
    }
    long began = Attempt.millis();
    int result = attempt.waitingFor(read);
    waitedMillis += Attempt.millis() - began;
    attempt.noteAnswer(waitedMillis);
    return result;
  }
}

package hushtally.client;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/**
 * Connects to whichever of a host's addresses answers first, as in RFC 8305. Each gets a head start
 * on the next, and none is given up for being slow: it may be the only one that the network
 * carries.
 */
final class Dialer {
  private static final long HEAD_START_MILLIS = 250;

  private final Attempt attempt;
  private final Proxy proxy;
  private final List<WatchedSocket> sockets = new ArrayList<>();
  // For each socket, itself once it has connected, or the reason why it has not.
  private final BlockingQueue<Object> outcomes = new LinkedBlockingQueue<>();

  private Dialer(Attempt attempt, Proxy proxy) {
    this.attempt = attempt;
    this.proxy = proxy;
  }

  static WatchedSocket connect(Attempt attempt, Proxy proxy, List<InetSocketAddress> targets)
      throws IOException {
    Dialer dialer = new Dialer(attempt, proxy);
    try {
      WatchedSocket first = attempt.waitingFor(() -> dialer.race(targets));
      dialer.sockets.remove(first);
      attempt.noteConnection();
      return first;
    } finally {
      dialer.sockets.forEach(WatchedSocket::close);
    }
  }

  private WatchedSocket race(List<InetSocketAddress> targets) throws IOException {
    Exception failure = null;
    for (int failed = 0; failed < targets.size(); ) {
      if (sockets.size() < targets.size()) {
        dial(targets.get(sockets.size()));
      }
      Object outcome = nextOutcome();
      if (outcome instanceof WatchedSocket) {
        return (WatchedSocket) outcome;
      } else if (outcome != null) {
        failure = (Exception) outcome;
        failed++;
      }
    }
    throw new IOException(failure);
  }

  private void dial(InetSocketAddress target) {
    WatchedSocket socket = new WatchedSocket(proxy, attempt);
    sockets.add(socket);
    attempt.closeAtExit(socket);
    ExitHook.quietThread(() -> outcomes.add(outcomeOf(socket, target))).start();
  }

  private static Object outcomeOf(WatchedSocket socket, InetSocketAddress target) {
    try {
      socket.open(target);
      return socket;
    } catch (IOException | RuntimeException error) {
      return error;
    }
  }

  private Object nextOutcome() throws InterruptedIOException {
    try {
      return outcomes.poll(HEAD_START_MILLIS, MILLISECONDS);
    } catch (InterruptedException error) {
      throw new InterruptedIOException();
    }
  }
}

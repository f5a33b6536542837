package hushtally.client;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.IOException;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.LongSupplier;

/**
 * One flush, in a thread that never keeps the app waiting on a silent network. It is safe to kill
 * at any point, so the thread is a daemon.
 */
final class Attempt {
  /** Work that blocks on the network. */
  interface NetworkCall<T> {
    T run() throws IOException;
  }

  // A JVM that exits waits 0.3 s more for a thread that is looking up a name. The sum is under 1 s.
  static final long DEFAULT_MAX_WAIT_MILLIS = 600;
  private static final long LONGEST_EXIT_MILLIS = 800;
  // A new JVM's first TLS handshake alone can take a second.
  private static final long LONGEST_CONNECTED_EXIT_MILLIS = 3000;
  private static final long POLL_MILLIS = 5;
  // A tunnel, a TLS handshake and a request take no more round trips than this.
  private static final long MOST_WAITS_PER_CONNECTION = 4;

  final AtomicInteger delivered = new AtomicInteger();
  private final CountDownLatch done = new CountDownLatch(1);
  private final ExitHook hook = new ExitHook(this::exit);
  private final Queue<WatchedSocket> sockets = new ConcurrentLinkedQueue<>();
  private volatile boolean isExiting; // as when the app flushes in an exit hook of its own
  private volatile Long silentSince;
  private volatile long answeredAt = millis();
  private volatile long waitedOnConnectionMillis;
  private volatile boolean isAwaitedAtExit;
  private volatile boolean hasConnected;
  private volatile boolean isAbandoned;

  void start(Runnable work) {
    try {
      isExiting = !hook.add();
      ExitHook.quietThread(() -> run(work)).start();
    } catch (OutOfMemoryError | RuntimeException noThread) {
      finish();
    }
  }

  /** Without this, a short command would exit before any report had left. */
  void awaitAtExit() {
    isAwaitedAtExit = true;
    if (isExiting) {
      exit();
    }
  }

  boolean isExiting() {
    return isExiting;
  }

  boolean isRunning() {
    return done.getCount() > 0;
  }

  /** Whether the JVM is exiting, and has closed this attempt's connection. */
  boolean isAbandoned() {
    return isAbandoned;
  }

  <T> T waitingFor(NetworkCall<T> call) throws IOException {
    if (isAbandoned) {
      throw new IOException("the JVM is exiting");
    }
    silentSince = millis();
    try {
      return call.run();
    } finally {
      silentSince = null;
    }
  }

  void noteConnection() {
    hasConnected = true;
    waitedOnConnectionMillis = 0;
  }

  void noteAnswer(long waitedMillis) {
    waitedOnConnectionMillis = waitedMillis;
    answeredAt = millis();
  }

  /** A JVM that exits would wait for a thread that is blocked on this socket. */
  void closeAtExit(WatchedSocket latest) {
    sockets.add(latest);
    if (isAbandoned) {
      latest.close();
    }
  }

  /**
   * Returns whether the flush has ended. After a silence or an interrupt it returns false, and the
   * flush goes on in the background.
   */
  boolean await(long maxWaitMillis) {
    waitForEnd(maxWaitMillis, () -> Long.MAX_VALUE);
    boolean hasEnded = !isRunning();
    if (isExiting) {
      abandon();
    }
    return hasEnded;
  }

  private void waitForEnd(long maxWaitMillis, LongSupplier limitMillis) {
    long began = millis();
    try {
      while (isRunning()
          && millis() - began < limitMillis.getAsLong()
          && !isSilent(began, maxWaitMillis)) {
        done.await(POLL_MILLIS, MILLISECONDS);
      }
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }

  /**
   * Loading classes counts against the wait too. It leaves the network at least a third, or a slow
   * device would never deliver.
   */
  private boolean isSilent(long began, long maxWaitMillis) {
    if (waitedOnConnectionMillis / MOST_WAITS_PER_CONNECTION > maxWaitMillis) {
      return true; // an answer that drips in is no better than none
    }
    Long since = silentSince;
    long now = millis();
    if (since == null || now - since < maxWaitMillis / 3) {
      return false;
    }
    return now - Math.min(since, Math.max(began, answeredAt)) >= maxWaitMillis;
  }

  private void run(Runnable work) {
    try {
      work.run();
    } finally {
      finish();
    }
  }

  private void finish() {
    hook.remove();
    done.countDown();
  }

  private void exit() {
    if (isAwaitedAtExit) {
      waitForEnd(
          DEFAULT_MAX_WAIT_MILLIS,
          () -> hasConnected ? LONGEST_CONNECTED_EXIT_MILLIS : LONGEST_EXIT_MILLIS);
    }
    abandon();
  }

  void abandon() {
    isAbandoned = true;
    sockets.forEach(WatchedSocket::close);
  }

  static long millis() {
    return System.nanoTime() / 1_000_000;
  }
}

package hushtally.client;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.ConsoleHandler;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.Logger;

/**
 * The logger {@code hushtally.client}. It prints nothing unless the app has set up logging. No
 * message may quote a value, since values are private.
 */
final class Log {
  private static final ThreadLocal<List<Runnable>> WAITING = new ThreadLocal<>();
  private static final ThreadLocal<Boolean> WRITING = new ThreadLocal<>();

  private Log() {}

  /** For a mistake in the app, which its author should mend. */
  static void warning(String message) {
    write(Level.WARNING, message);
  }

  /** For trouble with the disk or the network, which is no concern of the app's user. */
  static void fine(String message) {
    write(Level.FINE, message);
  }

  static void trouble(IOException error) {
    if (!(error instanceof Device.NotEnabledException)) {
      fine("telemetry has to wait: " + error);
    }
  }

  /** Names only the error's class, since its text may hold a value. */
  static void unexpected(Throwable error) {
    warning("telemetry failed with " + error.getClass().getName());
  }

  /** Holds this thread's messages back. A handler is the app's code, and may block or record. */
  static <T> T deferredDuring(Folder.Step<T> step) throws IOException {
    List<Runnable> messages = new ArrayList<>();
    WAITING.set(messages);
    try {
      return step.run();
    } finally {
      WAITING.remove();
      for (Runnable each : messages) {
        each.run();
      }
    }
  }

  /** For {@link Debug} alone, which may quote values, and so keeps them out of the app's log. */
  static void print(String line) {
    outsideLock(() -> System.err.print(line));
  }

  private static void write(Level level, String message) {
    outsideLock(
        () -> {
          Logger logger = Logger.getLogger("hushtally.client");
          if (logger.isLoggable(level) && (level == Level.FINE || isSetUp(logger))) {
            logger.log(level, message);
          }
        });
  }

  private static void outsideLock(Runnable output) {
    List<Runnable> waiting = WAITING.get();
    if (waiting != null) {
      waiting.add(() -> outsideLock(output));
      return;
    }
    if (WRITING.get() != null) {
      return; // a handler that records would otherwise be called without end
    }
    WRITING.set(true);
    try {
      output.run();
    } catch (RuntimeException fromTheAppsHandler) {
      // A broken handler must not change what is held or sent.
    } finally {
      WRITING.remove();
    }
  }

  /** Left alone, Java prints warnings on the standard error, which belongs to the app. */
  private static boolean isSetUp(Logger logger) {
    for (Handler each : Logger.getLogger("").getHandlers()) {
      if (each.getClass() != ConsoleHandler.class) {
        return true;
      }
    }
    return logger.getLevel() != null || logger.getHandlers().length > 0;
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.StreamHandler;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Trouble changes neither an app's output nor its exit code, and uses up no report. */
@EnabledOnOs(OS.LINUX)
class HarmlessTest extends DeviceFixture {
  @ParameterizedTest
  @ValueSource(strings = {"background", "flush-at-exit"})
  void shortCommandDelivers(String flush) throws Exception {
    assertEquals(" exit 0", ChildApp.run(collector.url(), folder, "begin record " + flush));
    assertEquals(1, collector.posts().size());
  }

  @Test
  void refusedConnection() throws Exception {
    collector.close();
    assertEquals("0 exit 0", ChildApp.run(collector.url(), folder, "begin record flush"));
    assertEquals("zsh", held(builder(0).build(), "shell"));
  }

  @Test
  void silentServer() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
      String url = "http://127.0.0.1:" + silent.getLocalPort();
      assertEquals("0 exit 0", ChildApp.run(url, folder, "begin record background flush"));
    }
    assertEquals("zsh", held(builder(0).build(), "shell"));
    assertEquals(DUE, builder(10).build().flush());
  }

  @Test
  void ctrlcWhileTheExitWaitsIsQuiet() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
      String url = "http://127.0.0.1:" + silent.getLocalPort();
      String[] heedsCtrlc = {"env", "--default-signal=INT"};
      Process app = ChildApp.start(url, folder, "begin background announce-exit", heedsCtrlc);
      assertEquals("exiting\n", new String(app.getInputStream().readNBytes(8), UTF_8));
      new ProcessBuilder("sh", "-c", "kill -INT " + app.pid()).start().waitFor();
      assertEquals("", new String(app.getInputStream().readAllBytes(), UTF_8));
    }
  }

  @Test
  void serverThatNeverFinishesItsAnswer() throws Exception {
    try (ServerSocket server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
      Thread dripping = new Thread(() -> drip(server));
      dripping.setDaemon(true);
      dripping.start();
      String url = "http://127.0.0.1:" + server.getLocalPort();
      Telemetry telemetry = enabled(builder(url, folder, 0).maxWait(Duration.ofMillis(200)));
      assertEquals(0, telemetry.flush());
      assertTrue(dripping.isAlive());
      telemetry.disable();
    }
  }

  private static void drip(ServerSocket server) {
    try (Socket socket = server.accept()) {
      socket.setTcpNoDelay(true);
      while (!server.isClosed()) {
        socket.getOutputStream().write('H');
        Thread.sleep(10);
      }
    } catch (IOException | InterruptedException hungUp) {
      // The test sees that this thread has ended.
    }
  }

  @Test
  void logHandlerThatRecordsAndThrows() {
    Telemetry telemetry = enabled(builder(0));
    List<String> messages = new ArrayList<>();
    Handler handler =
        new StreamHandler() {
          @Override
          public void publish(LogRecord record) {
            messages.add(record.getMessage());
            telemetry.add("plugins", "");
            throw new IllegalStateException();
          }
        };
    Logger logger = Logger.getLogger("hushtally.client");
    logger.addHandler(handler);
    try {
      telemetry.set("shell", "zsh");
      telemetry.set("shell", "not listed");
    } finally {
      logger.removeHandler(handler);
    }
    assertEquals(1, messages.size());
    assertNull(held(telemetry, "shell"));
  }

  @Test
  void disableAdmitsThatItCannotReachTheConsent() throws IOException {
    final Telemetry telemetry = enabled(builder(0));
    final Path moved = Files.move(folder, temporary.resolve("moved"));
    Files.createSymbolicLink(folder, folder); // a loop, which not even root can follow
    assertFalse(telemetry.disable());
    Files.delete(folder);
    Files.move(moved, folder);
    assertTrue(telemetry.disable());
    assertFalse(builder(0).build().isEnabled());
  }

  @Test
  void readOnlyFolder() throws Exception {
    enabled(builder(0));
    Files.setPosixFilePermissions(folder, PosixFilePermissions.fromString("r-x------"));
    // Root ignores permissions, unless it gives up that power.
    String prefix = Files.isWritable(folder) ? "setpriv --bounding-set=-dac_override" : "env";
    String output = ChildApp.run(collector.url(), folder, "begin record flush", prefix.split(" "));
    Files.setPosixFilePermissions(folder, PosixFilePermissions.fromString("rwx------"));
    assertEquals("0 exit 0", output);
    assertEquals(List.of(), collector.posts());
    assertEquals(DUE, builder(0).build().flush());
  }

  @Test
  void diskWithNoRoomAtAll() throws Exception {
    enabled(builder(0)).set("shell", "bash");
    String[] noRoom = {"sh", "-c", "ulimit -f 0; exec \"$@\"", "sh"};
    assertEquals("0 exit 0", ChildApp.run(collector.url(), folder, "record flush", noRoom));
    assertEquals(List.of(), collector.posts());
    assertEquals("bash", held(builder(0).build(), "shell"));
    assertEquals(DUE, builder(0).build().flush());
  }

  @Test
  void valueWaitsInMemoryWhileTheDiskIsFull() throws IOException {
    Telemetry telemetry = enabled(builder(0));
    Path draft = folder.resolve(Folder.VALUES + ".new");
    Files.createSymbolicLink(draft, Path.of("/dev/full"));
    telemetry.set("shell", "zsh");
    assertFalse(Files.exists(folder.resolve(Folder.VALUES)));
    Files.deleteIfExists(draft);
    assertEquals("zsh", held(telemetry, "shell"));
  }

  @Test
  void folderThatCannotBeMade() throws IOException {
    Files.createFile(folder);
    assertFalse(builder(0).build().enable());
    assertThrows(UncheckedIOException.class, builder(0).strict(true).build()::enable);
  }

  @Test
  void unreadableSecretIsNotReplaced() throws IOException {
    final Telemetry telemetry = enabled(builder(0));
    Path secret = folder.resolve(Folder.SECRET);
    Files.delete(secret);
    Files.createSymbolicLink(secret, temporary);
    assertEquals(0, telemetry.flush());
    assertTrue(Files.isSymbolicLink(secret));
  }
}

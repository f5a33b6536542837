package hushtally.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.eclipsesource.json.Json;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

/** Threads, instances and processes on one folder. */
class SharingTest extends DeviceFixture {
  private static void together(List<Callable<Object>> tasks) throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    for (Future<Object> each : threads.invokeAll(tasks)) {
      each.get();
    }
    threads.shutdown();
  }

  @Test
  void threadsOfTwoInstancesLoseNoItem() throws Exception {
    Telemetry first = enabled(builder(0));
    Path alias = Files.createSymbolicLink(temporary.resolve("alias"), folder);
    Telemetry second = builder(collector.url(), alias, 0).build();
    List<Callable<Object>> tasks = new ArrayList<>();
    for (int at = 0; at < 64; at++) {
      Telemetry telemetry = at % 2 == 0 ? first : second;
      String item = "item" + at;
      tasks.add(Executors.callable(() -> telemetry.add("plugins", item)));
    }
    together(tasks);
    second.pending(); // saves what had to wait for the lock
    assertEquals(64, JsonText.list(held(first, "plugins")).size());
  }

  @Test
  void rivalsMakeOneBatchBetweenThem() throws Exception {
    Telemetry shared = enabled(builder(0));
    List<Callable<Object>> tasks = new ArrayList<>();
    for (int at = 0; at < 4; at++) {
      tasks.add(() -> builder(0).build().flush());
      tasks.add(() -> shared.enable() && shared.flush() > 0);
    }
    tasks.add(() -> ChildApp.run(collector.url(), folder, "enable flush"));
    together(tasks);
    assertEquals(1, new HashSet<>(collector.posts()).size());
  }

  @Test
  void rivalsThatAgreeAtOnceMakeOneSoundDevice() throws Exception {
    together(Collections.nCopies(4, () -> builder(-DAY).strict(true).build().enable()));
    assertEquals(0, builder(-DAY).build().flush());
    assertEquals(DUE, builder(0).build().flush());
  }

  @Test
  void lockOfAnotherProcessDelaysTheValueAndTheReport() throws Exception {
    Telemetry telemetry = enabled(builder(0));
    final String secret = Files.readString(folder.resolve(Folder.SECRET));
    Process holder = ChildApp.start(collector.url(), folder, "hold-lock");
    try {
      assertEquals('!', holder.getInputStream().read());
      telemetry.set("shell", "zsh");
      Telemetry strict = builder(0).strict(true).build();
      assertThrows(UncheckedIOException.class, () -> strict.set("shell", "bash"));
      assertEquals(0, telemetry.flush());
      assertEquals(List.of(), collector.requests);
    } finally {
      holder.getOutputStream().close();
      holder.waitFor();
    }
    assertEquals("zsh", held(telemetry, "shell"));
    assertEquals(DUE, telemetry.flush());
    assertEquals(secret, Files.readString(folder.resolve(Folder.SECRET)));
  }

  @Test
  void failedTryInThisJvmDoesNotDropTheLock() throws Exception {
    enabled(builder(0));
    Path file = folder.resolve(Folder.LOCK);
    FolderLock lock = new FolderLock(file);
    lock.acquire(0);
    URL[] library = {location(Telemetry.class), location(Json.class)};
    try (URLClassLoader copy = new URLClassLoader(library, null)) {
      assertThrows(IOException.class, () -> new FolderLock(file).acquire(10));
      Object builder =
          copy.loadClass(Telemetry.class.getName())
              .getMethod("builder", String.class, String.class, Path.class)
              .invoke(null, manifest(), collector.url(), folder);
      Object other = builder.getClass().getMethod("build").invoke(builder);
      other
          .getClass()
          .getMethod("add", String.class, CharSequence.class)
          .invoke(other, "plugins", "a");
      System.gc(); // which closes a channel that nothing refers to
      assertTrue(ChildApp.run(collector.url(), folder, "hold-lock").contains("holds " + file));
    } finally {
      lock.release();
    }
    assertEquals(DUE, builder(0).build().flush());
  }

  @Test
  void interruptLosesNothingAndStaysSet() {
    Thread.currentThread().interrupt();
    Telemetry telemetry = builder(0).strict(true).build();
    assertTrue(telemetry.enable());
    telemetry.set("shell", "zsh");
    assertTrue(Thread.interrupted());
    assertEquals("zsh", held(builder(0).build(), "shell"));
  }

  private static URL location(Class<?> type) {
    return type.getProtectionDomain().getCodeSource().getLocation();
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;

import java.io.ByteArrayOutputStream;
import java.io.FileInputStream;
import java.io.FileNotFoundException;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;

/**
 * The files of one device, which processes may share. A file that cannot be read throws
 * IOException: it is not empty. It uses streams, because an interrupt would close a channel.
 */
final class Folder {
  /** Work on the files that no other thread or process may see half done. */
  interface Step<T> {
    T run() throws IOException;
  }

  static final String CONSENT = "hushtally-enabled";
  static final String REFUSAL = "hushtally-declined";
  static final String SECRET = "hushtally-secret";
  static final String STATE = "hushtally-state.json";
  static final String VALUES = "hushtally-values.json";
  static final String LOCK = "hushtally-lock";
  static final long FORMAT_VERSION = 2;

  final Path path; // null if the device has nowhere to keep its state
  private final FolderLock lock;

  Folder(Path path) {
    this.path = path;
    lock = path == null ? null : new FolderLock(path.resolve(LOCK));
  }

  /** Unless it is, only {@link #has} may be called. */
  boolean isUsable() {
    return path != null && !Owner.isAnother(path.resolve(SECRET));
  }

  void create() throws IOException {
    PrivateFiles.createFolder(path);
  }

  boolean has(String name) {
    return path != null && Files.exists(path.resolve(name));
  }

  /** Throws IOException if others keep the lock for longer than the patience. */
  <T> T locked(long patienceMillis, Step<T> step) throws IOException {
    return Log.deferredDuring(
        () -> {
          lock.acquire(patienceMillis);
          try {
            return step.run();
          } finally {
            lock.release();
          }
        });
  }

  /** Null if there is no such file. */
  String read(String name) throws IOException {
    try (InputStream in = new FileInputStream(path.resolve(name).toFile())) {
      ByteArrayOutputStream content = new ByteArrayOutputStream();
      byte[] buffer = new byte[8192];
      for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
        content.write(buffer, 0, count);
      }
      return new String(content.toByteArray(), UTF_8);
    } catch (FileNotFoundException error) { // which stands for every failure to open
      if (Files.notExists(path.resolve(name))) {
        return null;
      }
      throw error;
    }
  }

  /** Replaces the file in one step. If durable, the change also survives a power cut. */
  void write(String name, String content, boolean durable) throws IOException {
    Path draft = path.resolve(name + ".new");
    PrivateFiles.createFile(draft);
    try (FileOutputStream out = new FileOutputStream(draft.toFile())) {
      out.write(content.getBytes(UTF_8));
      if (durable) {
        out.getFD().sync();
      }
    }
    Files.move(draft, path.resolve(name), ATOMIC_MOVE);
    if (durable) {
      sync();
    }
  }

  void sync() throws IOException {
    PrivateFiles.syncFolder(path);
  }

  void remove(String name) throws IOException {
    Files.deleteIfExists(path.resolve(name));
    Files.deleteIfExists(path.resolve(name + ".new"));
  }

  /** Empty if the file is missing or damaged. */
  Map<String, Object> readJson(String name) throws IOException {
    String text = read(name);
    try {
      Map<String, Object> content = JsonText.parseObject(text == null ? "{}" : text);
      double version = JsonText.number(content.get("format_version"));
      if (version > FORMAT_VERSION) {
        throw new IOException(path.resolve(name) + " is from a later version of this library");
      }
      return version == 1 || version == FORMAT_VERSION ? content : Collections.emptyMap();
    } catch (IllegalArgumentException damaged) {
      return Collections.emptyMap();
    }
  }

  void writeJson(String name, Map<String, Object> content, boolean durable) throws IOException {
    Map<String, Object> versioned = JsonText.objectOf("format_version", FORMAT_VERSION);
    versioned.putAll(content);
    write(name, JsonText.write(versioned), durable);
  }
}

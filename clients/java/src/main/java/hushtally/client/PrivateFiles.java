package hushtally.client;

import java.io.IOException;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.FileChannel;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;

/** Makes files and folders that only their owner can read. On Windows they inherit their rights. */
final class PrivateFiles {
  private PrivateFiles() {}

  static void createFolder(Path path) throws IOException {
    if (!Files.isDirectory(path)) {
      Files.createDirectories(path, permissions(path, "rwx------"));
    }
  }

  /** Leaves an existing file alone, and does not open it. */
  static void createFile(Path path) throws IOException {
    try {
      Files.createFile(path, permissions(path, "rw-------"));
    } catch (FileAlreadyExistsException expected) {
      // Asking first would race with another process.
    }
  }

  /** Makes the folder's renames and removals survive a power cut. Windows logs them by itself. */
  static void syncFolder(Path path) throws IOException {
    boolean wasInterrupted = false;
    try {
      while (isPosix(path)) {
        wasInterrupted |= Thread.interrupted();
        try (FileChannel folder = FileChannel.open(path)) {
          folder.force(true);
          return;
        } catch (ClosedByInterruptException error) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static FileAttribute<?>[] permissions(Path path, String mode) {
    if (!isPosix(path)) {
      return new FileAttribute<?>[0];
    }
    return new FileAttribute<?>[] {
      PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString(mode))
    };
  }

  static boolean isPosix(Path path) {
    return path.getFileSystem().supportedFileAttributeViews().contains("posix");
  }
}

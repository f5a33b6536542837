package hushtally.client;

import java.io.IOException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.nio.file.attribute.UserPrincipal;
import java.util.Arrays;

/** Tells whose a folder is. Files that a run under sudo wrote would lock their owner out. */
final class Owner {
  private static final UserPrincipal USER = effectiveUser(); // null if unknown

  private Owner() {}

  /** Whether this secret is another user's, or root would create it among another user's files. */
  static boolean isAnother(Path secret) {
    if (USER == null || !PrivateFiles.isPosix(secret)) {
      return false;
    }
    boolean isRoot = Arrays.asList("root", "0").contains(USER.getName());
    for (Path nearest = secret; nearest != null; nearest = nearest.getParent()) {
      try {
        return !Files.getOwner(nearest).equals(USER) && (isRoot || nearest.equals(secret));
      } catch (IOException missing) {
        // Its parent decides.
      }
    }
    return false;
  }

  /** Java has no call for this. The property is the last resort, since anybody can set it. */
  private static UserPrincipal effectiveUser() {
    try {
      Path process = Paths.get("/proc/self");
      return Files.exists(process)
          ? Files.getOwner(process)
          : FileSystems.getDefault()
              .getUserPrincipalLookupService()
              .lookupPrincipalByName(System.getProperty("user.name"));
    } catch (IOException | RuntimeException unknown) {
      return null;
    }
  }
}

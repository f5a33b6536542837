package hushtally.client;

import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;

/** Finds a device's folder. Its path must be the same in every run, or each is a new device. */
final class Location {
  private final Map<String, String> environment;
  private final Properties properties;

  Location(Map<String, String> environment, Properties properties) {
    this.environment = environment;
    this.properties = properties;
  }

  /** An absolute path, or null if the device has nowhere to keep its state. */
  Path of(Path folder, String app, boolean strict) {
    if ((folder == null) == (app == null)) {
      throw new IllegalArgumentException("give either app(\"NAME\") or a folder");
    }
    try {
      return absolute(folder != null ? folder : ofApp(app), strict);
    } catch (InvalidPathException error) { // such as a home that the locale cannot spell
      Log.warning("nothing is stored or sent: " + error.getMessage());
      return null;
    }
  }

  private Path absolute(Path path, boolean strict) {
    if (path.toString().isEmpty()) {
      throw new IllegalArgumentException(
          "the folder's path is empty; give a folder that lasts between runs");
    } else if (path.isAbsolute()) {
      return path;
    } else if (path.startsWith("~")) {
      return inHome(path.getName(0).relativize(path));
    }
    String problem =
        "the folder "
            + path
            + " is relative, so each working folder would be a new device;"
            + " give app(\"NAME\") or an absolute path";
    if (strict) {
      throw new IllegalArgumentException(problem);
    }
    Log.warning("nothing is stored or sent: " + problem);
    return null;
  }

  private Path inHome(Path rest) {
    // For a user without an account, the JVM says "?".
    String ofAccount = properties.getProperty("user.home", "");
    Path home = Paths.get(isOn("Windows") ? ofAccount : variable("HOME", ofAccount));
    if (home.isAbsolute() && Files.isDirectory(home)) {
      return home.resolve(rest);
    }
    Log.fine("nothing is stored or sent, because this user has no home folder");
    return null;
  }

  private Path ofApp(String app) {
    if (Arrays.asList("", ".", "..").contains(app)
        || app.contains("/")
        || app.contains("\\")
        || app.contains("\0")) {
      throw new IllegalArgumentException("app must be a name, such as mytool, and not a path");
    } else if ("Dalvik".equals(properties.getProperty("java.vm.name"))) {
      throw new IllegalArgumentException(
          "Android has no home; give a folder within context.getNoBackupFilesDir()");
    }
    return stateHome().resolve(app).resolve("hushtally");
  }

  private Path stateHome() {
    if (isOn("Mac")) {
      return Paths.get("~", "Library", "Application Support");
    }
    Path named = Paths.get(variable(isOn("Windows") ? "LOCALAPPDATA" : "XDG_STATE_HOME", ""));
    if (named.isAbsolute()) {
      return named;
    }
    return isOn("Windows") ? Paths.get("~", "AppData", "Local") : Paths.get("~", ".local", "state");
  }

  private String variable(String name, String fallback) {
    String value = environment.get(name); // on Windows, only `get` ignores case
    return value != null ? value : fallback;
  }

  private boolean isOn(String system) {
    return properties.getProperty("os.name", "").startsWith(system);
  }
}

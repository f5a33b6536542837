package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** An app in a JVM of its own, which takes the steps that its arguments name. */
final class ChildApp {
  private ChildApp() {}

  public static void main(String[] arguments) throws IOException {
    Path folder = Path.of(arguments[1]);
    Telemetry telemetry =
        arguments[1].equals("by-name")
            ? Telemetry.builder(DeviceFixture.manifest(), arguments[0]).app("mytool").build()
            : DeviceFixture.builder(arguments[0], folder, 0).build();
    for (String step : arguments[2].split(" ")) {
      switch (step) {
        case "enable":
          telemetry.enable();
          break;
        case "begin":
          DeviceFixture.beginPeriods(folder);
          break;
        case "record":
          telemetry.set("shell", "zsh");
          telemetry.set("page", Double.NaN);
          break;
        case "flush":
          System.out.print(telemetry.flush());
          break;
        case "background":
          telemetry.flushInBackground();
          break;
        case "flush-at-exit":
          Runtime.getRuntime().addShutdownHook(new Thread(telemetry::flush));
          break;
        case "background-at-exit":
          Runtime.getRuntime().addShutdownHook(new Thread(telemetry::flushInBackground));
          break;
        case "announce-exit":
          Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("exiting")));
          break;
        case "hold-lock": // until the input closes
          new FolderLock(folder.resolve(Folder.LOCK)).acquire(0);
          System.out.print("!");
          System.out.flush();
          System.in.readAllBytes();
          break;
        default:
          throw new IllegalArgumentException(step);
      }
    }
  }

  /** The prefix is a command that starts the JVM, or is empty. */
  static Process start(String url, Path folder, String steps, String... prefix) throws IOException {
    List<String> command = new ArrayList<>(List.of(prefix));
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(List.of("-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"));
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), ChildApp.class.getName()));
    command.addAll(List.of(url, folder.toString(), steps));
    ProcessBuilder child = new ProcessBuilder(command).redirectErrorStream(true);
    child.environment().remove("JAVA_TOOL_OPTIONS"); // the JVM would announce it
    return child.start();
  }

  /** All that the app printed on both streams, then its exit code. */
  static String run(String url, Path folder, String steps, String... prefix)
      throws IOException, InterruptedException {
    Process child = start(url, folder, steps, prefix);
    child.getOutputStream().close();
    return new String(child.getInputStream().readAllBytes(), UTF_8) + " exit " + child.waitFor();
  }
}

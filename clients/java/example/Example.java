import hushtally.client.Telemetry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;

/** A short command that reports the metrics of the configuration that `hushtally init` writes. */
final class Example {
  private Example() {}

  public static void main(String[] arguments) throws IOException {
    final long began = System.nanoTime();
    if (arguments.length != 3) {
      System.err.println("usage: run-example MANIFEST URL FOLDER");
      System.exit(2);
    }
    // A real app ships the manifest as a resource.
    byte[] manifest = Files.readAllBytes(Path.of(arguments[0]));
    Telemetry telemetry = Telemetry.builder(manifest, arguments[1], Path.of(arguments[2])).build();

    telemetry.enable(); // a real app asks the person first
    telemetry.set("shell", "zsh");
    telemetry.set("crash_by_version", Map.of("version", "1.5", "crashed", "no"));
    telemetry.add("features", "lint");
    telemetry.sample("startup_ms", (System.nanoTime() - began) / 1e6);
    telemetry.flushInBackground();

    System.out.println("Hello from the example app.");
  }
}

import hushtally.client.Consent;
import hushtally.client.Telemetry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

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
    // A real app calls app("NAME") in place of giving a folder.
    Path folder = Path.of(arguments[2]).toAbsolutePath();
    Telemetry telemetry = Telemetry.builder(manifest, arguments[1], folder).build();

    Consent consent = telemetry.consent();
    if (consent == Consent.UNASKED || consent == Consent.OUTDATED) {
      telemetry.enable(); // a real app first asks, with telemetry.notice()
    }
    telemetry.set("shell", "zsh");
    telemetry.segment("crashed", "1.5");
    telemetry.add("features", "lint");
    telemetry.sample("startup_ms", (System.nanoTime() - began) / 1e6);
    telemetry.flushInBackground();

    System.out.println("Hello from the example app.");
  }
}

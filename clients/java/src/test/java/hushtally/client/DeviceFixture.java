package hushtally.client;

import static hushtally.client.JsonText.objectOf;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Gives each test a folder and a collector. Four metrics are due in a window, and one optional. */
@Timeout(60)
abstract class DeviceFixture {
  static final int DUE = 4;
  static final Duration LONG_WAIT = Duration.ofSeconds(30);
  static final long DAY = 86_400;
  static final long START = 1_767_225_600;

  @TempDir Path temporary;
  Path folder;
  Collector collector;

  /** A device whose clock stands this many seconds into the second window. */
  static Telemetry.Builder builder(String url, Path folder, long seconds) {
    return Telemetry.builder(manifest(), url, folder).clock(clockAt(seconds));
  }

  Telemetry.Builder builder(long seconds) {
    return builder(collector.url(), folder, seconds).maxWait(LONG_WAIT);
  }

  static Clock clockAt(long seconds) {
    return Clock.fixed(Instant.ofEpochSecond(START + seconds), ZoneOffset.UTC);
  }

  static String manifest() {
    Map<String, Object> shell = metric("randomized_response", "choice", "unknown");
    shell.put("values", List.of("unknown", "bash", "zsh"));
    Map<String, Object> startup = metric("one_bit_mean", "number", null);
    startup.putAll(objectOf("range", List.of(0, 1000), "optional", true));
    Map<String, Object> crashes = metric("unary_encoding", "table", Map.of("crashed", "no"));
    crashes.put("fields", List.of(Map.of("name", "crashed", "values", List.of("no", "yes"))));
    Map<String, Object> metrics = objectOf("shell", shell, "startup", startup, "crashes", crashes);
    metrics.put("page", metric("local_hashing", "text", "none"));
    metrics.put("plugins", metric("set_hashing", "set", List.of()));
    return JsonText.write(objectOf("format_version", 1, "metrics", metrics));
  }

  private static Map<String, Object> metric(String mechanism, String kind, Object fallback) {
    Map<String, Object> entry =
        JsonText.parseObject(
            ("{'fingerprint': 7, 'window': 86400, 'lateness': 3600, 'end': null, 'epsilon': 100,"
                    + " 'lifetime_epsilon': null, 'identifies_device': false, 'segments': [],"
                    + " 'other_segment': null, 'values': [], 'fields': [], 'range': null,"
                    + " 'optional': false, 'parameters': {'local_epsilon': 100, 'cohorts': 4,"
                    + " 'buckets': 64, 'max_items': 2, 'maximum': 1000, 'steps': 1, 'gamma': 0}}")
                .replace('\'', '"'));
    entry.putAll(objectOf("mechanism", mechanism, "kind", kind, "default", fallback));
    entry.put("start", START - DAY);
    return entry;
  }

  /** Agrees and flushes a day earlier, which uses no network, so that reports are due. */
  static void beginPeriods(Path folder) {
    Telemetry earlier = builder("http://127.0.0.1:1", folder, -DAY).build();
    if (earlier.consent() == Consent.UNASKED && earlier.enable()) {
      earlier.flush();
    }
  }

  Telemetry enabled(Telemetry.Builder builder) {
    beginPeriods(folder);
    return builder.build();
  }

  static Object held(Telemetry telemetry, String metric) {
    return telemetry.pending().get(metric).value().orElse(null);
  }

  @BeforeEach
  void startCollector() throws IOException {
    folder = temporary.resolve("device");
    collector = new Collector();
  }

  @AfterEach
  void stopCollector() throws IOException {
    collector.close();
  }
}

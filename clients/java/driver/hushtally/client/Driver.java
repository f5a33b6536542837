package hushtally.client;

import static hushtally.client.JsonText.objectOf;
import static hushtally.client.JsonText.text;
import static hushtally.client.JsonText.whole;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Path;
import java.time.Clock;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/** Lets the conformance suite and `hushtally audit --client` drive the library by lines of JSON. */
final class Driver {
  private final StillClock clock = new StillClock();
  private String manifest = "";
  private Map<String, Metric> metrics = Map.of();
  private Relay relay;
  private Telemetry telemetry;

  public static void main(String[] arguments) throws IOException {
    Driver driver = new Driver();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    PrintStream out = new PrintStream(System.out, true, UTF_8);
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      Map<String, Object> answer;
      try {
        answer = driver.answer(JsonText.parseObject(line));
      } catch (RuntimeException error) {
        answer = objectOf("error", error.toString());
      }
      out.println(JsonText.write(answer));
    }
  }

  private Map<String, Object> answer(Map<String, Object> request) {
    switch (text(request.get("op"))) {
      case "randomize":
        return objectOf("batch", Hex.of(randomize(request)));
      case "seal":
        Metric metric = metrics.get(text(request.get("metric")));
        List<byte[]> sealed =
            relay.seal(metric, whole(request.get("window")), whole(request.get("cell")));
        return objectOf("envelope", Hex.of(sealed.get(0)));
      case "hash":
        byte[] bytes = Hex.bytes(text(request.get("bytes")));
        int buckets = (int) whole(request.get("buckets"));
        return objectOf("hash", Hashing.bucketOf(bytes, whole(request.get("cohort")), buckets));
      case "remembered":
        return objectOf("numbers", remembered(request));
      case "encode":
        return objectOf("batch", Hex.of(encode(request)));
      case "flush":
        return objectOf("delivered", telemetry.flush());
      case "pending":
        Map<String, Object> shown = objectOf("enabled", telemetry.isEnabled());
        shown.put("consent", telemetry.consent().name().toLowerCase(Locale.ROOT));
        shown.putAll(objectOf("notice", telemetry.notice(), "pending", pending()));
        return shown;
      case "recorded":
        return objectOf("value", telemetry.recorded(text(request.get("metric"))));
      case "chosen":
        return objectOf("chosen", chosen(request));
      default:
        act(request);
        return objectOf();
    }
  }

  private void act(Map<String, Object> request) {
    String metric = (String) request.get("metric");
    Object value = request.get("value");
    switch (text(request.get("op"))) {
      case "manifest":
        Manifest known = Manifest.read(text(request.get("text")));
        metrics = known.metrics;
        relay = known.relay;
        manifest = text(request.get("text"));
        break;
      case "clock":
        clock.now = Instant.ofEpochMilli((long) (JsonText.number(request.get("now")) * 1000));
        break;
      case "open":
        telemetry = request.containsKey("for_tests") ? Telemetry.forTests(manifest) : open(request);
        break;
      case "flush_in_background":
        telemetry.flushInBackground();
        break;
      case "flush_during":
        telemetry.flushInBackground();
        JsonText.list(request.get("calls")).forEach(call -> act(JsonText.object(call)));
        telemetry.flush();
        break;
      case "enable":
        telemetry.enable();
        break;
      case "disable":
        telemetry.disable();
        break;
      case "segment":
        telemetry.segmentAny(metric, value);
        break;
      case "add":
        telemetry.addAny(metric, value);
        break;
      case "set":
        telemetry.setAny(metric, value);
        break;
      case "count":
        if (request.containsKey("value")) {
          telemetry.countAny(metric, value);
        } else {
          telemetry.count(metric);
        }
        break;
      case "sample":
        telemetry.sampleAny(metric, value);
        break;
      default:
        throw new IllegalArgumentException("there is no op " + request.get("op"));
    }
  }

  private Telemetry open(Map<String, Object> request) {
    String url = (String) request.get("url");
    Telemetry.Builder builder;
    if (request.containsKey("app")) {
      builder = url == null ? Telemetry.builder(manifest) : Telemetry.builder(manifest, url);
      builder.app(text(request.get("app")));
    } else {
      Path folder = Path.of(text(request.get("folder")));
      builder =
          url == null
              ? Telemetry.builder(manifest, folder)
              : Telemetry.builder(manifest, url, folder);
    }
    return builder
        .separateMetrics(Boolean.TRUE.equals(request.get("separate_metrics")))
        .maxWait(Duration.ofSeconds(30))
        .clock(clock)
        .build();
  }

  private byte[] randomize(Map<String, Object> request) {
    Metric metric = Objects.requireNonNull(metrics.get(text(request.get("metric"))), "the metric");
    Object given = request.get("secret");
    List<byte[]> reports = new ArrayList<>();
    while (reports.size() < whole(request.get("count"))) {
      byte[] secret = given == null ? Coins.bytes(32) : Hex.bytes(text(given));
      Payload payload = Randomizer.randomize(metric, request.get("value"), secret);
      reports.add(Wire.report(metric.name, metric.fingerprint, 0, "", payload));
    }
    return Wire.batch(reports, Coins.bytes(16));
  }

  private List<Boolean> chosen(Map<String, Object> request) {
    Metric metric = metrics.get(text(request.get("metric")));
    byte[] secret = Hex.bytes(text(request.get("secret")));
    return JsonText.list(request.get("times")).stream()
        .map(time -> Schedule.isChosen(metric, metric.windowAt(whole(time)), secret))
        .collect(Collectors.toList());
  }

  private static List<Long> remembered(Map<String, Object> request) {
    byte[] secret = Hex.bytes(text(request.get("secret")));
    Memory memory =
        new Memory(secret, text(request.get("metric")), whole(request.get("fingerprint")));
    int count = (int) whole(request.get("count"));
    double[] numbers =
        memory.uniforms(text(request.get("purpose")), text(request.get("key")), count);
    return Arrays.stream(numbers)
        .mapToObj(each -> (long) (each * 0x1p53))
        .collect(Collectors.toList());
  }

  private static byte[] encode(Map<String, Object> request) {
    List<byte[]> reports = new ArrayList<>();
    for (Object each : JsonText.list(request.get("reports"))) {
      Map<String, Object> report = JsonText.object(each);
      Payload payload =
          new Payload().cohort(whole(report.get("cohort"))).index(whole(report.get("index")));
      payload.bits = Hex.bytes(text(report.get("bits")));
      payload.indexes =
          JsonText.list(report.get("indexes")).stream().mapToLong(JsonText::whole).toArray();
      reports.add(
          Wire.report(
              text(report.get("metric")),
              whole(report.get("fingerprint")),
              whole(report.get("time")),
              text(report.get("segment")),
              payload));
    }
    return Wire.batch(reports, Hex.bytes(text(request.get("id"))));
  }

  private Map<String, Object> pending() {
    Map<String, Object> shown = new LinkedHashMap<>();
    for (Map.Entry<String, Pending> each : telemetry.pending().entrySet()) {
      Pending held = each.getValue();
      Map<String, Object> entry = objectOf("value", held.value().orElse(null));
      entry.put("segment", held.segment().orElse(null));
      entry.put("epsilon", held.epsilon());
      entry.put("lifetime_epsilon", null);
      held.lifetimeEpsilon().ifPresent(bound -> entry.put("lifetime_epsilon", bound));
      shown.put(each.getKey(), entry);
    }
    return shown;
  }

  /** The real clock, until a request sets it. */
  private static final class StillClock extends Clock {
    volatile Instant now;

    @Override
    public Instant instant() {
      return now == null ? Instant.now() : now;
    }

    @Override
    public ZoneId getZone() {
      return ZoneOffset.UTC;
    }

    @Override
    public Clock withZone(ZoneId zone) {
      throw new UnsupportedOperationException();
    }
  }
}

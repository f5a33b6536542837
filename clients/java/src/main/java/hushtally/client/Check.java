package hushtally.client;

import static hushtally.client.Debug.say;
import static hushtally.client.JsonText.objectOf;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import hushtally.client.Connection.NetworkException;
import java.io.IOException;
import java.net.Proxy;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeoutException;
import javax.net.ssl.SSLException;

/**
 * Asks whether the server would accept each metric, and prints the outcome. It sends only what the
 * manifest holds, and runs beside the delivery, so that it can neither delay nor fail that.
 */
final class Check {
  private static final long LONGEST_SECONDS = 5;
  private static final double LARGEST_CLOCK_GAP = 300;
  private static final double LATEST_TIME = 1e11;
  private static final String EXPORT = "export the manifest again";
  private static final Map<String, Object> VERDICTS =
      objectOf(
          "accepted",
          "the server accepts it",
          "unknown_metric",
          "the server does not know it; restart the server with it, or " + EXPORT,
          "other_fingerprint",
          "the server has another definition; " + EXPORT,
          "other_windows",
          "the server has other windows; " + EXPORT,
          "unknown_segments",
          "the server lacks some of its segments; restart the server with them, or " + EXPORT,
          "not_started",
          "the server refuses it until its start",
          "ended",
          "the server has ended it; remove it from the app",
          "relayed",
          "the server takes it only through a relay; " + EXPORT,
          "other_key",
          "the server has another key; " + EXPORT,
          "too_little_cover",
          "the relay adds less cover than the manifest asks; " + EXPORT,
          "no_terms",
          "the relay has no terms yet; run hushtally init");

  private final Device device;
  private final Address address;
  private final String url;
  private final Attempt attempt = new Attempt(); // never started: it only keeps the sockets
  private final CountDownLatch done = new CountDownLatch(1);
  private final ExitHook hook = new ExitHook(this::await);
  private volatile boolean isProxied;
  private volatile int status;

  Check(Device device, Address address) {
    this.device = device;
    this.address = address;
    url = address.urlOf(address.check);
  }

  void start() {
    try {
      hook.add();
      ExitHook.quietThread(this::run).start();
    } catch (OutOfMemoryError | RuntimeException noThread) {
      finish();
    }
  }

  void await() {
    try {
      done.await(2 * LONGEST_SECONDS, SECONDS); // the check keeps its own, shorter limit
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }

  private void run() {
    try {
      // In a thread of its own, because nothing can cut the look-up of a name short.
      FutureTask<String> request = new FutureTask<>(this::ask);
      ExitHook.quietThread(request).start();
      explainAnswer(request.get(LONGEST_SECONDS, SECONDS));
    } catch (ExecutionException failure) {
      Throwable error = failure.getCause();
      explainFailure(error instanceof NetworkException ? error.getCause() : error);
    } catch (TimeoutException | InterruptedException silence) {
      explainFailure("no answer in " + LONGEST_SECONDS + " seconds");
    } finally {
      finish();
    }
  }

  private void finish() {
    attempt.abandon();
    hook.remove();
    done.countDown();
  }

  /** Returns the body of a 200, and otherwise no text. */
  private String ask() throws IOException, NetworkException {
    try {
      isProxied = Route.to(address, System.getenv()).proxy.type() != Proxy.Type.DIRECT;
    } catch (IOException unusableProxy) {
      isProxied = true;
      throw unusableProxy;
    }
    try (Connection connection = new Connection(address, attempt)) {
      Answer answer = connection.post(address.check, "application/json", question());
      status = answer.status();
      return status == 200 ? answer.readBody() : "";
    }
  }

  private byte[] question() {
    Relay relay = device.manifest.relay;
    Map<String, Object> metrics = objectOf();
    for (Metric each : device.metrics.values()) {
      Map<String, Object> entry = objectOf("fingerprint", each.fingerprint, "start", each.start);
      entry.putAll(objectOf("window", each.window, "segments", each.segments.listed));
      if (relay != null) {
        entry.putAll(objectOf("cells", each.cells, "sigma", each.sigma));
      }
      metrics.put(each.name, entry);
    }
    Map<String, Object> question = objectOf("metrics", metrics);
    if (relay != null) {
      question.put("public_key", relay.route.get("public_key"));
    }
    return JsonText.write(question).getBytes(UTF_8);
  }

  private void explainFailure(Object cause) {
    String why = " (" + cause + "); ";
    if (cause instanceof SSLException) {
      String cure = "check the certificate, and whether the server speaks https";
      say("no TLS with " + url + why + cure);
    } else if (isProxied) {
      String cure = "check the proxy's settings, or no_proxy";
      say("cannot reach " + url + " through the proxy" + why + cure);
    } else {
      say("cannot reach " + url + why + "start the server, or correct the host and port");
    }
  }

  private void explainAnswer(String body) {
    String server = device.manifest.relay == null ? "collector" : "relay";
    if (isProxied && Arrays.asList(407, 502, 503, 504).contains(status)) {
      explainFailure(status);
    } else if (status == 404) {
      say(
          "nothing is at "
              + url
              + " (404); correct the path or the project, or upgrade the server");
    } else if (!explainVerdicts(server, body)) {
      String cure = "correct the address, or see the server's log";
      say("no hushtally " + server + " answers at " + url + " (" + status + "); " + cure);
    }
  }

  /** Returns false, and says nothing, unless the body is such a server's answer. */
  private boolean explainVerdicts(String server, String body) {
    double time;
    Map<String, Object> verdicts;
    try {
      Map<String, Object> answer = JsonText.parseObject(body);
      time = JsonText.number(answer.get("time"));
      verdicts = JsonText.object(answer.get("metrics"));
      if (!server.equals(answer.get("server")) || time < 0 || time >= LATEST_TIME) {
        return false;
      }
    } catch (IllegalArgumentException notAnAnswer) {
      return false;
    }
    say("reached the " + server + " at " + url);
    double now = device.now();
    if (Math.abs(now - time) > LARGEST_CLOCK_GAP) {
      String both = "this clock says " + Debug.time(now) + " and the server's " + Debug.time(time);
      say(both + "; set the wrong one, or reports may be refused");
    }
    for (Metric metric : device.metrics.values()) {
      String unknown = "the server's verdict is unknown; upgrade this library";
      say(metric, (String) VERDICTS.getOrDefault(verdicts.get(metric.name), unknown));
    }
    return true;
  }
}

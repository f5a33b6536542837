package hushtally.client;

import hushtally.client.Connection.NetworkException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * One flush's talk with the collector or the relay: which metrics have ended, then each batch in
 * turn. The lock is never held while it waits for the network.
 */
final class Delivery {
  private interface Question<T> {
    T of(Outbox outbox) throws IOException;
  }

  private interface Change {
    void to(Outbox outbox) throws IOException;
  }

  private static final int TOO_LARGE = 413;

  private final Device device;
  private final Address address;
  private final boolean separateMetrics;
  private final Attempt attempt;
  private final double beganAt;

  Delivery(Device device, Address address, boolean separateMetrics, Attempt attempt) {
    this.device = device;
    this.address = address;
    this.separateMetrics = separateMetrics;
    this.attempt = attempt;
    beganAt = device.now();
  }

  /** Sends until nothing is left or something fails, and counts the reports in the attempt. */
  void run() throws IOException {
    if (!outbox(Outbox::begin)) {
      return;
    }
    try {
      if (outbox(Outbox::shouldAsk)) {
        askWhatEnded();
      }
      Answer refusal = postAll();
      if (refusal == null) {
        change(Outbox::succeed);
      } else {
        fail(refusal.status(), refusal.retryAfter());
      }
    } catch (NetworkException error) {
      if (!attempt.isAbandoned()) {
        fail(error.getMessage(), 0);
      }
    }
  }

  private void fail(Object causeOrStatus, double retryAfter) throws IOException {
    Log.fine("reports were not delivered (" + causeOrStatus + "), and wait for a later flush");
    if (device.debug != null) {
      device.debug.undelivered(causeOrStatus);
    }
    change(outbox -> outbox.fail(retryAfter));
  }

  private void askWhatEnded() throws IOException, NetworkException {
    try (Connection connection = new Connection(address, attempt)) {
      Map<String, List<Long>> ended = outbox(Outbox::claimQuestion) ? ended(connection) : null;
      if (ended != null) {
        change(outbox -> outbox.noteEnded(ended));
      }
    }
  }

  /** Null for anything but a valid 200. */
  private Map<String, List<Long>> ended(Connection connection) {
    try {
      String body = connection.get(address.ended);
      return body == null ? null : State.endedIn(JsonText.parseObject(body));
    } catch (NetworkException | IllegalArgumentException noAnswer) {
      return null;
    }
  }

  /** Returns the answer that stopped it, or null. */
  private Answer postAll() throws IOException, NetworkException {
    while (outbox(Outbox::hasWork)) {
      Batch batch;
      Answer answer;
      List<String> taken;
      try (Connection connection = new Connection(address, attempt)) {
        // Only now can a report leave, so only now is it made and counted.
        batch = outbox(outbox -> outbox.nextBatch(separateMetrics));
        if (batch == null) {
          break;
        }
        answer = connection.post(address.reports, "application/x-protobuf", batch.body);
        taken = answer.isReceipt() ? taken(batch, answer) : new ArrayList<>();
      }
      if (answer.status() == TOO_LARGE) {
        // Its parts cannot be sent apart: an earlier attempt may have been stored.
        Log.warning("a batch is dropped, because the collector refuses it as too large");
      } else if (!answer.isReceipt()) {
        return answer;
      }
      if (outbox(outbox -> outbox.remove(batch))) {
        attempt.delivered.addAndGet(taken.size());
        if (device.debug != null) {
          device.debug.removed(batch, taken);
        }
      }
    }
    return null;
  }

  /** It also logs each part that a relay refused. A refusal must change nothing on the device. */
  private List<String> taken(Batch batch, Answer answer) {
    if (batch.route.isEmpty()) {
      return new ArrayList<>(batch.fingerprints.keySet());
    }
    Map<String, Object> body;
    try {
      body = JsonText.parseObject(attempt.waitingFor(answer::readBody));
    } catch (IOException | IllegalArgumentException unreadable) {
      return new ArrayList<>();
    }
    Object taken = body.get("taken");
    Object refused = body.get("refused");
    List<String> names = new ArrayList<>();
    for (String name : batch.fingerprints.keySet()) {
      if (taken instanceof List && JsonText.list(taken).contains(name)) {
        names.add(name);
      }
      if (refused instanceof Map && JsonText.object(refused).containsKey(name)) {
        Object reason = JsonText.object(refused).get(name);
        boolean isPlain = reason instanceof String && ((String) reason).matches("[a-z_]{1,40}");
        Log.warning("the relay refused " + name + ": " + (isPlain ? reason : "no reason"));
      }
    }
    return names;
  }

  private <T> T outbox(Question<T> question) throws IOException {
    return device.locked(now -> question.of(new Outbox(device, beganAt, now)));
  }

  private void change(Change change) throws IOException {
    outbox(
        outbox -> {
          change.to(outbox);
          return null;
        });
  }
}

package hushtally.client;

import java.io.IOException;
import java.time.Clock;
import java.util.function.Consumer;

/** A device for an app's own tests. It holds its values in memory, and has no folder. */
final class TestDevice extends Device {
  private final Held held = new Held();
  private final State state = new State(new byte[0]);
  private volatile boolean isEnabled = true;

  TestDevice(Manifest manifest) {
    super(manifest, new Folder(null), Clock.systemUTC(), null);
  }

  @Override
  boolean isEnabled() {
    return isEnabled;
  }

  @Override
  Consent consent() {
    return isEnabled ? Consent.GIVEN : Consent.DECLINED;
  }

  @Override
  void enable() {
    isEnabled = true;
  }

  @Override
  synchronized void disable() {
    isEnabled = false;
    held.entries.clear();
  }

  @Override
  synchronized void setSegment(Metric metric, String segment) {
    state.setSegment(metric.name, segment);
  }

  @Override
  synchronized void record(Metric metric, Consumer<Held> change) {
    if (isEnabled) {
      change.accept(held);
    }
  }

  @Override
  synchronized <T> T locked(Step<T> step) throws IOException {
    return step.run(now());
  }

  @Override
  State state(double now) {
    return state;
  }

  @Override
  Held held() {
    return held;
  }
}

package hushtally.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.math.BigDecimal;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The client for an app's tests, with the types that JSON cannot carry to the suite. */
class ForTestsTest {
  private final Telemetry telemetry = Telemetry.forTests(DeviceFixture.manifest());

  @Test
  void valuesOutlastFlushAndNotDisable() {
    telemetry.count("startup");
    telemetry.count("startup", new BigDecimal("2000.5"));
    telemetry.add("plugins", "git");
    assertEquals(0, telemetry.flush());
    assertEquals(2001.5, telemetry.recorded("startup"));
    assertEquals(List.of("git"), telemetry.recorded("plugins"));
    telemetry.disable();
    telemetry.count("startup");
    assertNull(telemetry.recorded("startup"));
  }

  @Test
  void badAmountIsThrownOrAddsNothing() {
    assertThrows(IllegalArgumentException.class, () -> telemetry.count("startup", Double.NaN));
    assertNull(telemetry.recorded("startup"));
    Telemetry lenient = Telemetry.forTests(DeviceFixture.manifest(), false);
    lenient.count("startup", 2);
    lenient.count("startup", Double.POSITIVE_INFINITY);
    lenient.count("startup", null);
    assertEquals(2.0, lenient.recorded("startup"));
  }
}

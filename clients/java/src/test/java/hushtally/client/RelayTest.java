package hushtally.client;

import static hushtally.client.JsonText.objectOf;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.security.GeneralSecurityException;
import java.security.KeyPairGenerator;
import java.security.Provider;
import java.security.Security;
import java.security.interfaces.ECPublicKey;
import java.security.spec.ECGenParameterSpec;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What the conformance suite cannot show: a Java that cannot encrypt. */
class RelayTest extends DeviceFixture {
  private String relayed;

  @BeforeEach
  void writeManifest() throws GeneralSecurityException {
    KeyPairGenerator generator = KeyPairGenerator.getInstance("EC");
    generator.initialize(new ECGenParameterSpec("secp256r1"));
    byte[] point = Hpke.pointOf((ECPublicKey) generator.generateKeyPair().getPublic());
    Map<String, Object> relay = objectOf("url", "http://127.0.0.1:" + collector.port() + "/tool");
    relay.put("public_key", Base64.getEncoder().encodeToString(point));
    relay.put("budget", Map.of("epsilon", 8, "delta", 1e-6, "per", DAY));
    Object direct = JsonText.parseObject(manifest()).get("metrics");
    Map<String, Object> shell = JsonText.object(JsonText.object(direct).get("shell"));
    shell.putAll(objectOf("cells", 3, "sigma", 100, "lasting", true, "description", ""));
    shell.putAll(objectOf("one_in", 1, "possible_values", 3, "fixed", List.of()));
    Map<String, Object> whole = objectOf("format_version", 2, "device_epsilon", null);
    whole.putAll(objectOf("relay", relay, "metrics", Map.of("shell", shell)));
    relayed = JsonText.write(whole);
  }

  @Test
  void missingCurveIsAnErrorOfTheBuilderAndLeavesDirectAppsAlone() {
    withoutCurves(
        () -> {
          Telemetry.Builder builder = Telemetry.builder(relayed, folder);
          String message =
              assertThrows(IllegalArgumentException.class, builder::build).getMessage();
          assertTrue(message.contains("this Java cannot encrypt"), message);
          assertEquals(DUE, enabled(builder(0)).flush());
        });
  }

  @Test
  void failureToSealPostsNothingAndUsesNoWindow() {
    Telemetry telemetry = builderAt(0).build();
    telemetry.enable();
    withoutCurves(telemetry::flush);
    assertEquals(List.of(), collector.posts());
    collector.nextAnswers.add("HTTP/1.1 200 OK\r\n\r\n{\"taken\": [\"shell\"], \"refused\": {}}");
    assertEquals(1, builderAt(60).build().flush());
    assertEquals(1, collector.posts().size());
  }

  private Telemetry.Builder builderAt(long seconds) {
    return Telemetry.builder(relayed, folder).clock(clockAt(seconds)).maxWait(LONG_WAIT);
  }

  private static void withoutCurves(Runnable work) {
    Provider curves = Security.getProvider("SunEC");
    int position = List.of(Security.getProviders()).indexOf(curves) + 1;
    Security.removeProvider(curves.getName());
    try {
      work.run();
    } finally {
      Security.insertProviderAt(curves, position);
    }
  }
}

package hushtally.client;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A manifest as people save it either works, or is refused with the cause. */
class ManifestTest extends DeviceFixture {
  private final String text = manifest().replace("bash", "café");

  private static void assertRefused(String cause, Executable call) {
    String message = assertThrows(IllegalArgumentException.class, call).getMessage();
    assertTrue(message.contains(cause), message);
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void bytesAreReadWithOrWithoutTheirMark(String charset) throws IOException {
    for (String mark : List.of("", "\uFEFF")) {
      byte[] file = (mark + text + "\r\n").getBytes(charset);
      Telemetry telemetry = enabled(Telemetry.builder(file, collector.url(), folder).strict(true));
      telemetry.set("shell", "café");
      assertEquals("café", held(telemetry, "shell"));
    }
  }

  @Test
  void wrongEncodingIsNamed() {
    assertRefused("UTF-16", () -> Manifest.read(new String(text.getBytes(UTF_16), UTF_8)));
    assertRefused("UTF-8", () -> Telemetry.builder(text.getBytes(ISO_8859_1), collector.url()));
  }

  @Test
  void everyKeyOfTheWrongTypeIsNamed() {
    Map<String, Object> whole = JsonText.parseObject(text);
    Map<String, Object> page = JsonText.object(JsonText.object(whole.get("metrics")).get("page"));
    Map<String, Object> parameters = JsonText.object(page.get("parameters"));
    parameters.keySet().retainAll(List.of(Mechanism.LOCAL_HASHING.parameters()));
    for (Map<String, Object> object : List.of(whole, page, parameters)) {
      for (Map.Entry<String, Object> each : object.entrySet()) {
        Object right = each.setValue(each.getValue() instanceof Boolean ? "true" : true);
        assertRefused("the key " + each.getKey(), () -> Manifest.read(JsonText.write(whole)));
        each.setValue(right);
      }
    }
  }
}

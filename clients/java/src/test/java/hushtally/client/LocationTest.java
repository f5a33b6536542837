package hushtally.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Which folder a device gets, and when it gets none. */
@EnabledOnOs(OS.LINUX)
class LocationTest extends DeviceFixture {
  private static final int STRANGER = 54321;

  private static Location on(String system, String home, Map<String, String> environment) {
    Properties properties = new Properties();
    properties.putAll(Map.of("os.name", system, "user.home", home));
    return new Location(environment, properties);
  }

  @ParameterizedTest
  @CsvSource({
    "Linux, XDG_STATE_HOME, relative, .local/state",
    "Linux, XDG_STATE_HOME, /state, /state",
    "Mac OS X, XDG_STATE_HOME, /state, Library/Application Support",
    "Windows 11, LOCALAPPDATA, /local, /local",
    "Windows 11, HOME, /, AppData/Local"
  })
  void nameOfTheAppPicksTheFolder(String system, String variable, String value, String base) {
    Location location = on(system, temporary.toString(), Map.of(variable, value));
    assertEquals(temporary.resolve(base + "/mytool/hushtally"), location.of(null, "mytool", true));
  }

  @ParameterizedTest
  @ValueSource(strings = {"?", "", "/nonexistent/home"})
  void withNoHomeThereIsNoFolder(String home) {
    assertNull(on("Linux", home, Map.of()).of(null, "mytool", true));
    assertNull(on("Linux", "/", Map.of("HOME", home)).of(Path.of("~/.mytool"), null, true));
  }

  @Test
  void commandKeepsItsStateInItsHomeOrElseRunsOn() throws Exception {
    for (String home : List.of("?", temporary.toString())) {
      assertEquals(Map.of(), files());
      String[] prefix = {"env", "-C", temporary.toString(), "XDG_STATE_HOME=", "HOME=" + home};
      assertEquals(
          " exit 0", ChildApp.run(collector.url(), Path.of("by-name"), "enable record", prefix));
    }
    assertTrue(Files.exists(temporary.resolve(".local/state/mytool/hushtally/" + Folder.VALUES)));
  }

  @ParameterizedTest
  @ValueSource(strings = {"telemetry", "?/.mytool"})
  void relativeFolderStoresAndSendsNothing(String name) {
    Telemetry.Builder builder = builder(collector.url(), Path.of(name), 0);
    Telemetry telemetry = builder.build();
    assertEquals(Consent.DECLINED, telemetry.consent());
    assertFalse(telemetry.enable());
    telemetry.set("shell", "zsh");
    assertEquals(0, telemetry.flush());
    assertTrue(telemetry.disable());
    assertFalse(Files.exists(Path.of(name).getName(0)));
    assertThrows(IllegalArgumentException.class, builder.strict(true)::build);
  }

  @Test
  void unclearPlaceIsRefusedAtOnce() {
    Telemetry.Builder builder = Telemetry.builder(manifest(), collector.url());
    assertThrows(IllegalArgumentException.class, builder::build);
    assertThrows(IllegalArgumentException.class, builder.app("my/tool")::build);
    assertThrows(IllegalArgumentException.class, builder(0).app("mytool")::build);
    Properties android = new Properties();
    android.put("java.vm.name", "Dalvik");
    Location location = new Location(Map.of(), android);
    assertThrows(IllegalArgumentException.class, () -> location.of(null, "mytool", false));
  }

  @Test
  void rootLeavesAnotherUsersFilesAsTheyAre() throws IOException {
    assumeTrue(Files.getAttribute(temporary, "unix:uid").equals(0));
    enabled(builder(0)).set("shell", "bash");
    Files.setAttribute(temporary, "unix:uid", STRANGER);
    Files.setAttribute(folder.resolve(Folder.SECRET), "unix:uid", STRANGER);
    Map<Path, String> before = files();
    for (Path each : List.of(folder, temporary.resolve("new/device"))) {
      Telemetry telemetry = builder(collector.url(), each, 0).strict(true).build();
      assertFalse(telemetry.enable());
      telemetry.set("shell", "zsh");
      assertEquals(0, telemetry.flush());
      assertEquals(!each.equals(folder), telemetry.disable());
    }
    assertEquals(before, files());
  }

  private Map<Path, String> files() throws IOException {
    Map<Path, String> found = new TreeMap<>();
    try (Stream<Path> all = Files.walk(temporary).skip(1)) {
      for (Path each : (Iterable<Path>) all::iterator) {
        found.put(each, Files.isDirectory(each) ? "" : Files.readString(each));
      }
    }
    return found;
  }
}

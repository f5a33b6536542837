package hushtally.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayOutputStream;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.ConcurrentModificationException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;
import java.util.logging.StreamHandler;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Values that JSON cannot carry to the conformance suite, and strict mode. */
class ValuesTest extends DeviceFixture {
  private static final String HALF = String.valueOf((char) 0xD83D);

  private enum Word {
    ZSH,
    VS_CODE,
    CRASHED,
    YES
  }

  static Stream<Consumer<Telemetry>> mistakes() {
    return Stream.of(
        each -> each.set("shell", "private"),
        each -> each.set("shell", 1),
        each -> each.set("shell", (String) null),
        each -> each.set("page", "private" + HALF),
        each -> each.set("shell", true),
        each -> each.set("shell", Word.YES),
        each -> each.set("shell", Optional.empty()),
        each -> each.set("plugins", Path.of("private")),
        each -> each.set("page", Double.NaN),
        each -> each.sample("page", 1),
        each -> each.set("crashes", Map.of("crashed", "private")),
        each -> each.set("crashes", Collections.singletonMap(null, "no")),
        each -> each.set("plugins", Arrays.asList("git", null)),
        each -> each.set("plugins", new ChangingList()),
        each -> each.add("plugins", HALF + "private"),
        each -> each.add("shell", "zsh"),
        each -> each.segment("shell", "private"),
        each -> each.set("private", "shell"),
        each -> each.set(null, "zsh"));
  }

  @ParameterizedTest
  @MethodSource("mistakes")
  void mistakeChangesNothingAboutWhatIsDue(Consumer<Telemetry> mistake) {
    Telemetry telemetry = enabled(builder(0));
    mistake.accept(telemetry);
    assertEquals(DUE, telemetry.flush());
  }

  @ParameterizedTest
  @MethodSource("mistakes")
  void strictModeThrowsEvenBeforeConsentAndQuotesNoValue(Consumer<Telemetry> mistake) {
    Telemetry telemetry = builder(0).strict(true).build();
    telemetry.set("shell", "zsh");
    Exception error = assertThrows(IllegalArgumentException.class, () -> mistake.accept(telemetry));
    assertFalse(error.getMessage().contains("private"));
  }

  @Test
  void mistakeIsLoggedOnceTheAppListens() {
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    StreamHandler handler = new StreamHandler(log, new SimpleFormatter());
    Logger logger = Logger.getLogger("hushtally.client");
    logger.addHandler(handler);
    logger.setUseParentHandlers(false);
    enabled(builder(0)).set("shell", "private");
    logger.removeHandler(handler);
    logger.setUseParentHandlers(true);
    handler.flush();
    assertTrue(log.toString().contains("shell was given a bad value"));
    assertFalse(log.toString().contains("private"));
  }

  @Test
  void numbersAreClampedAndNanIsBad() {
    Telemetry telemetry = enabled(builder(0));
    telemetry.set("startup", Double.POSITIVE_INFINITY);
    assertEquals(1000.0, held(telemetry, "startup"));
    telemetry.set("startup", new BigDecimal("-1e999"));
    assertEquals(0.0, held(telemetry, "startup"));
    telemetry.set("startup", 1.5f);
    assertEquals(1.5, held(telemetry, "startup"));
    telemetry.set("startup", Double.NaN);
    assertNull(held(telemetry, "startup"));
    assertEquals(DUE + 1, telemetry.flush());
  }

  @Test
  void loneSurrogateIsBadAndLongTextIsCutBetweenCodePoints() {
    Telemetry telemetry = enabled(builder(0));
    telemetry.set("page", "a" + "😀".repeat(3000));
    assertEquals("a" + "😀".repeat(2047), held(telemetry, "page"));
    telemetry.set("page", "a" + HALF);
    assertNull(held(telemetry, "page"));
  }

  @Test
  void ordinaryTypesAreHeldAsPlainValues() {
    Telemetry telemetry = enabled(builder(0).strict(true));
    telemetry.set("shell", Word.ZSH);
    assertEquals("zsh", held(telemetry, "shell"));
    telemetry.set("shell", Optional.of(new StringBuilder("bash")));
    assertEquals("bash", held(telemetry, "shell"));
    telemetry.set("crashes", Map.of(Word.CRASHED, true));
    assertEquals(Map.of("crashed", "yes"), held(telemetry, "crashes"));
    telemetry.set("crashes", Map.of("crashed", Optional.of(false)));
    assertEquals(Map.of("crashed", "no"), held(telemetry, "crashes"));
    telemetry.sample("startup", new AtomicLong(7));
    assertEquals(7.0, held(telemetry, "startup"));
    telemetry.set("plugins", new String[] {"a", "b"});
    telemetry.add("plugins", Word.VS_CODE);
    assertEquals(List.of("a", "b", "VS_CODE"), held(telemetry, "plugins"));
    Iterable<Character> once = Stream.of('c')::iterator;
    telemetry.set("plugins", once);
    assertEquals(List.of("c"), held(telemetry, "plugins"));
  }

  @Test
  void constantFitsOnlyOneListedSpelling() {
    assertEquals("vs-code", new Choices(List.of("vim", "vs-code")).find(Word.VS_CODE));
    assertEquals("VS_CODE", new Choices(List.of("vs-code", "VS_CODE")).find(Word.VS_CODE));
    assertNull(new Choices(List.of("vs-code", "VS Code")).find(Word.VS_CODE));
  }

  @Test
  void anyCollectionIsCopiedIntoTheSet() {
    Telemetry telemetry = enabled(builder(0).strict(true));
    telemetry.set("plugins", Set.of("vim"));
    assertEquals(List.of("vim"), held(telemetry, "plugins"));
    List<String> items = new ArrayList<>(List.of("git"));
    telemetry.set("plugins", items);
    items.add("later");
    assertEquals(List.of("git"), held(telemetry, "plugins"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "ftp://a", "http://me:pw@a", "http://a:0", "http://a/\r\nX: y"})
  void badUrlIsRefusedAtOnce(String url) {
    assertThrows(IllegalArgumentException.class, () -> builder(url, folder, 0).build());
  }

  @Test
  void emptyPathIsRefusedAtOnce() {
    assertThrows(
        IllegalArgumentException.class, () -> builder(collector.url(), Path.of(""), 0).build());
  }

  /** As if another thread changed it. */
  private static final class ChangingList extends AbstractList<String> {
    @Override
    public String get(int index) {
      throw new ConcurrentModificationException("private");
    }

    @Override
    public int size() {
      return 1;
    }
  }
}

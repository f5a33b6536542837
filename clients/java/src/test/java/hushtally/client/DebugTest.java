package hushtally.client;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import javax.net.ssl.SSLContext;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What the conformance suite cannot show of debug: the option, Java's types and the JVM's exit. */
class DebugTest extends DeviceFixture {
  private final ByteArrayOutputStream printed = new ByteArrayOutputStream();
  private final PrintStream standardError = System.err;

  @BeforeEach
  void listen() {
    System.setErr(new PrintStream(printed, true, UTF_8));
  }

  @AfterEach
  void stopListening() {
    System.setErr(standardError);
  }

  @Test
  void optionSwitchesItOn() {
    enabled(builder(0)).set("shell", "bash");
    assertEquals("", printed.toString(UTF_8));
    builder(0).debug(true).build().set("shell", "zsh");
    assertPrinted("hushtally: shell: recorded \"zsh\"\n");
  }

  @Test
  void javaValuesStayText() {
    Object[] values = {Consent.GIVEN, Optional.of(2L), new BigDecimal("0.5"), Double.NaN, null};
    assertEquals("[\"GIVEN\",2,0.5,?,null]", Quote.of(values));
    assertEquals("{\"a\\\"\\n\":?}", Quote.of(Map.of("a\"\n", Path.of("b"))));
    List<Object> endless = new ArrayList<>();
    endless.add(endless);
    assertEquals("[".repeat(200) + "...", Quote.of(endless));
  }

  @Test
  void serverWithoutTlsIsNamed() throws Exception {
    SSLContext.getDefault(); // loading TLS on a busy machine could use up the time of the check
    try (ServerSocket server = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      String url = "https://127.0.0.1:" + server.getLocalPort();
      Telemetry telemetry = builder(url + "?token=private", folder, 0).debug(true).build();
      telemetry.enable();
      telemetry.flushInBackground();
      try (Socket socket = server.accept()) {
        socket.getOutputStream().write(Collector.OK.getBytes(UTF_8));
        telemetry.flush();
      }
      assertPrinted("no TLS with " + url + "/v1/check (");
      assertFalse(printed.toString(UTF_8).contains("private"));
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"enable background", "enable background-at-exit"})
  void exitWaitsForTheOutcomeOfSilentServer(String steps) throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      String url = "http://127.0.0.1:" + silent.getLocalPort();
      String output = ChildApp.run(url, folder, steps, "env", "HUSHTALLY_DEBUG=1");
      assertTrue(output.contains(url + "/v1/check (no answer in 5 seconds)"), output);
    }
  }

  private void assertPrinted(String words) {
    assertTrue(printed.toString(UTF_8).contains(words), printed.toString(UTF_8));
  }
}

package hushtally.client;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.SocketTimeoutException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** A host with two addresses, of which the first drops packets while its queue is full. */
@EnabledOnOs(OS.LINUX)
class DialerTest extends DeviceFixture {
  private final List<Socket> queued = new ArrayList<>();
  private ServerSocket first;

  @BeforeEach
  void fillTheQueue() throws IOException {
    first = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
    assertThrows(
        SocketTimeoutException.class,
        () -> {
          while (true) {
            queued.add(0, new Socket());
            queued.get(0).connect(first.getLocalSocketAddress(), 200);
          }
        });
  }

  @AfterEach
  void closeAll() throws IOException {
    first.close();
    for (Socket each : queued) {
      each.close();
    }
  }

  private int portReached() throws IOException {
    List<InetSocketAddress> both =
        List.of(
            new InetSocketAddress("127.0.0.1", first.getLocalPort()),
            new InetSocketAddress("127.0.0.1", collector.port()));
    try (Socket socket = Dialer.connect(new Attempt(), Proxy.NO_PROXY, both)) {
      return socket.getPort();
    }
  }

  /** Were the first address awaited alone, it would answer. */
  @Test
  void secondAddressIsTriedWhileTheFirstIsSilent() throws IOException {
    ScheduledExecutorService later = answerAfter(5000);
    assertEquals(collector.port(), portReached());
    later.shutdownNow();
  }

  @Test
  void distantAddressIsNotGivenUp() throws IOException {
    collector.close();
    answerAfter(600).shutdown();
    assertEquals(first.getLocalPort(), portReached());
  }

  private ScheduledExecutorService answerAfter(long millis) {
    ScheduledExecutorService later = Executors.newSingleThreadScheduledExecutor();
    later.schedule(() -> queued.add(first.accept()), millis, TimeUnit.MILLISECONDS);
    return later;
  }
}

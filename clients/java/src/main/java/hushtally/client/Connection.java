package hushtally.client;

import static java.nio.charset.StandardCharsets.US_ASCII;

import java.io.BufferedInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.security.GeneralSecurityException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;

/**
 * One request on a connection of its own. It connects at once, so that a caller can tell a device
 * that is offline from a lost answer.
 *
 * <p>It writes HTTP itself. HttpURLConnection would share connections and TLS sessions, repeat a
 * POST, and add the app's cookies and a User-Agent, and Android has no java.net.http.
 */
final class Connection implements AutoCloseable {
  /** There was no connection, or no whole answer. */
  static final class NetworkException extends Exception {
    private static final long serialVersionUID = 1;

    NetworkException(String what, Exception cause) {
      super(what + ": " + cause, cause);
    }
  }

  private final Address address;
  private final Attempt attempt;
  private String targetPrefix = "";
  private String proxyHeader = "";
  private WatchedSocket plain;
  private Socket socket;

  Connection(Address address, Attempt attempt) throws NetworkException {
    this.address = address;
    this.attempt = attempt;
    try {
      open();
    } catch (IOException | GeneralSecurityException | RuntimeException error) {
      close();
      throw new NetworkException("cannot connect to " + address.authority, error);
    }
  }

  /** The body of a 200, or null for any other answer. */
  String get(String target) throws NetworkException {
    try {
      Answer answer = request("GET", target, "", new byte[0]);
      return answer.status() == 200 ? answer.readBody() : null;
    } catch (IOException error) {
      throw new NetworkException("the collector did not answer", error);
    }
  }

  Answer post(String target, String type, byte[] body) throws NetworkException {
    String headers = "Content-Type: " + type + "\r\nContent-Length: " + body.length + "\r\n";
    try {
      return request("POST", target, headers, body);
    } catch (IOException error) {
      throw new NetworkException("the collector did not answer", error);
    }
  }

  @Override
  public void close() {
    // Closing the TLS layer could wait for the server.
    if (plain != null) {
      plain.close();
    }
  }

  private void open() throws IOException, GeneralSecurityException {
    Route route = attempt.waitingFor(() -> Route.to(address, System.getenv()));
    if (route.proxy.type() == Proxy.Type.SOCKS) {
      InetSocketAddress named =
          InetSocketAddress.createUnresolved(address.bareHost(), address.port);
      connect(route.proxy, Collections.singletonList(named));
    } else if (route.proxy.type() == Proxy.Type.DIRECT) {
      connectToAny(address.host, address.port);
    } else {
      InetSocketAddress proxy = (InetSocketAddress) route.proxy.address();
      connectToAny(proxy.getHostString(), proxy.getPort());
      if (address.isSecure()) {
        tunnel(route.loginHeader);
      } else {
        targetPrefix = "http://" + address.authority;
        proxyHeader = route.loginHeader;
      }
    }
    if (address.isSecure()) {
      startTls();
    }
  }

  private void connectToAny(String host, int port) throws IOException {
    List<InetSocketAddress> targets = new ArrayList<>();
    for (InetAddress each : attempt.waitingFor(() -> InetAddress.getAllByName(host))) {
      targets.add(new InetSocketAddress(each, port));
    }
    connect(Proxy.NO_PROXY, targets);
  }

  private void connect(Proxy proxy, List<InetSocketAddress> targets) throws IOException {
    plain = Dialer.connect(attempt, proxy, targets);
    socket = plain;
  }

  private void tunnel(String loginHeader) throws IOException {
    String target = address.host + ":" + address.port;
    String head = "CONNECT " + target + " HTTP/1.1\r\nHost: " + target + "\r\n" + loginHeader;
    socket.getOutputStream().write((head + "\r\n").getBytes(US_ASCII));
    int status = new Answer(socket.getInputStream()).status();
    if (status / 100 != 2) {
      throw new IOException("the proxy's answer was " + status);
    }
  }

  private void startTls() throws IOException, GeneralSecurityException {
    // A new context has no session to resume and no client certificate. Either would link batches.
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(null, null, null);
    SSLSocket secure =
        (SSLSocket)
            context.getSocketFactory().createSocket(plain, address.bareHost(), address.port, true);
    SSLParameters parameters = secure.getSSLParameters();
    parameters.setEndpointIdentificationAlgorithm("HTTPS");
    secure.setSSLParameters(parameters);
    secure.startHandshake();
    socket = secure;
  }

  private Answer request(String method, String target, String headers, byte[] body)
      throws IOException {
    String first = method + " " + targetPrefix + target + " HTTP/1.1\r\n";
    String common = "Host: " + address.authority + "\r\nConnection: close\r\n" + proxyHeader;
    ByteArrayOutputStream message = new ByteArrayOutputStream();
    message.write((first + common + "Accept-Encoding: identity\r\n").getBytes(US_ASCII));
    message.write((headers + "\r\n").getBytes(US_ASCII));
    message.write(body);
    return attempt.waitingFor(
        () -> {
          try {
            message.writeTo(socket.getOutputStream());
          } catch (IOException error) {
            // A server may answer and hang up before the body's end.
            Log.fine("the request was cut short: " + error);
          }
          return new Answer(new BufferedInputStream(socket.getInputStream()));
        });
  }
}

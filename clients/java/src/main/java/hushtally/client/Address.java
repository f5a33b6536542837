package hushtally.client;

import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Where reports go, and where to ask which metrics have ended or would be accepted. */
final class Address {
  private static final Pattern URL =
      Pattern.compile(
          "(?i)(?=[!-~]+\\z)(https?)://(\\[[0-9a-f:.]+\\]|[a-z0-9_.-]+)(?::([0-9]{1,5}))?"
              + "(/[^?#]*?)??/*(\\?[^#]*)?(#.*)?");
  private static final String REPORTS = "/v1/reports";
  private static final String ENVELOPES = "/v1/envelopes";
  private static final String LOOPBACK =
      "(?i)localhost|\\[::1\\]|127(\\.(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])){3}";

  final String scheme;
  final String host; // with brackets, if it is an IPv6 address
  final int port;
  final String authority;
  final String reports;
  final String ended;
  final String check;

  /** Throws IllegalArgumentException if this is not a collector's URL. */
  Address(String url) {
    this(url, REPORTS);
  }

  private Address(String url, String route) {
    Matcher parts = URL.matcher(url);
    if (!parts.matches() || (parts.group(3) != null && !isPort(Integer.parseInt(parts.group(3))))) {
      throw new IllegalArgumentException(
          "the URL is not a collector's; write https://HOST/v1/reports, in ASCII and without a"
              + " user or a password");
    }
    scheme = parts.group(1).toLowerCase(Locale.ROOT);
    host = parts.group(2);
    port = parts.group(3) != null ? Integer.parseInt(parts.group(3)) : isSecure() ? 443 : 80;
    authority = parts.group(3) == null ? host : host + ":" + parts.group(3);
    String path = parts.group(4) == null ? REPORTS : parts.group(4);
    String query = parts.group(5) == null ? "" : parts.group(5);
    reports = path + query;
    int base = path.length() - (path.endsWith(route) ? route.length() : 0);
    ended = path.substring(0, base) + "/v1/ended" + query;
    check = path.substring(0, base) + "/v1/check" + query;
  }

  /** Takes a project's URL at a relay. Without TLS, the operator could listen on the way. */
  static Address ofRelay(String url) {
    if (URL.matcher(url).matches() && !url.contains("?") && !url.contains("#")) {
      Address address = new Address(url.replaceFirst("/*\\z", ENVELOPES), ENVELOPES);
      if (address.isSecure() || address.host.matches(LOOPBACK)) {
        return address;
      }
    }
    throw new IllegalArgumentException(
        "it is not https, or http on loopback, without a user, a query or a fragment");
  }

  static boolean isPort(int number) {
    return number > 0 && number < 65_536;
  }

  /** Without the query, which may hold a token. */
  String urlOf(String target) {
    return scheme + "://" + authority + target.split("\\?")[0];
  }

  boolean isSecure() {
    return scheme.equals("https");
  }

  String bareHost() {
    return host.startsWith("[") ? host.substring(1, host.length() - 1) : host;
  }
}

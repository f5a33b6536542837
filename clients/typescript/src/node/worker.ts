/** The thread that holds a flush's sockets, one at a time. `network.ts` says why there is one. */

import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import tls from "node:tls";
import { parentPort } from "node:worker_threads";
import { type Answer, LONGEST_ANSWER, TIMEOUT_MILLISECONDS } from "../platform.js";
import { connectToAny } from "./connect.js";
import { addressesOf } from "./lookup.js";
import { hostOf, loginFor, portOf, proxyFor } from "./proxy.js";
import { textOf } from "./text.js";

export type Order =
  | { connect: string }
  | { request: string; body: Uint8Array | undefined; needsText: boolean; type: string };
export interface Reply {
  answer?: Answer | undefined;
  failure?: string;
  /** It is "tls" if the handshake failed. */
  cause?: unknown;
}

const SYSTEM_CERTIFICATES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

let socket: net.Socket | undefined;
let trusted: tls.SecureContext | undefined;

/** Node.js trusts only its own list unless it is told otherwise. */
function certificates(): string[] {
  const { getCACertificates } = tls as { getCACertificates?: (type: string) => string[] };
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const bundle = [SSL_CERT_FILE, ...SYSTEM_CERTIFICATES].map(textOf).find(Boolean);
  const system = bundle
    ? [bundle]
    : [...tls.rootCertificates, ...(getCACertificates?.("system") ?? [])];
  return [...system, textOf(NODE_EXTRA_CA_CERTS)].filter(Boolean);
}

/** An error while nothing waits on the socket shows in the next request. */
function keep<Socket extends net.Socket>(made: Socket): Socket {
  socket = made;
  return made.on("error", () => undefined);
}

async function connect(url: URL): Promise<undefined> {
  socket?.destroy();
  const proxy = proxyFor(url);
  const [host, port] = [hostOf(proxy ?? url), portOf(proxy ?? url)];
  const plain = keep(await connectToAny(await addressesOf(host), port));
  if (url.protocol !== "https:") return;
  if (proxy) await tunnel(plain, `${url.hostname}:${portOf(url)}`, proxy);
  trusted ??= tls.createSecureContext({ ca: certificates() });
  const secure = tls.connect({
    socket: plain,
    host: hostOf(url),
    servername: net.isIP(hostOf(url)) ? "" : url.hostname,
    secureContext: trusted,
    rejectUnauthorized: true,
  });
  await once(keep(secure), "secureConnect").catch((error: unknown) => {
    throw new Error((error as Error).message, { cause: "tls" });
  });
}

async function tunnel(plain: net.Socket, path: string, proxy: URL): Promise<void> {
  const headers = { Host: path, ...loginFor(proxy) };
  const sent = http.request({ method: "CONNECT", path, headers, createConnection: () => plain });
  const [{ statusCode }] = (await once(sent.end(), "connect")) as [http.IncomingMessage];
  if (statusCode !== 200) throw new Error(`the proxy's answer was ${String(statusCode)}`);
}

async function request(
  url: URL,
  body: Uint8Array | undefined,
  needsText: boolean,
  type: string,
): Promise<Answer> {
  const open = socket;
  if (!open?.writable) throw new Error("the connection was closed");
  const proxy = url.protocol === "http:" && proxyFor(url);
  const sent = http.request({
    method: body ? "POST" : "GET",
    path: proxy ? url.href : url.pathname + url.search,
    headers: {
      Host: url.host,
      Connection: "close",
      ...(body && { "Content-Type": type }),
      ...(proxy && loginFor(proxy)),
    },
    createConnection: () => open,
  });
  const answer = await new Promise<http.IncomingMessage>((resolve, reject) => {
    sent.on("response", resolve).on("error", reject).end(body);
  });
  const chunks: Buffer[] = [];
  if (needsText) {
    // A post has been taken once its status has come, also if the text then stalls or is cut.
    if (body) setTimeout(() => open.destroy(), TIMEOUT_MILLISECONDS / 2);
    try {
      for await (const chunk of answer) {
        chunks.push(chunk as Buffer);
        if (open.bytesRead > LONGEST_ANSWER) break;
      }
    } catch (error) {
      if (!body) throw error;
    }
  }
  open.destroy();
  return {
    status: answer.statusCode ?? 0,
    contentType: answer.headers["content-type"] ?? "",
    retryAfter: answer.headers["retry-after"] ?? "",
    text: Buffer.concat(chunks).toString(),
  };
}

function reply(message: Reply): void {
  parentPort?.postMessage(message);
}

parentPort?.on("message", (order: Order) => {
  const work: Promise<Answer | undefined> =
    "connect" in order
      ? connect(new URL(order.connect))
      : request(new URL(order.request), order.body, order.needsText, order.type);
  work.then(
    (answer) => reply({ answer }),
    (error: unknown) => reply({ failure: (error as Error).message, cause: (error as Error).cause }),
  );
});

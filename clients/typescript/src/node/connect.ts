/**
 * Connects to whichever of a host's addresses answers first, as RFC 8305 describes.
 *
 * The `autoSelectFamily` of Node.js gives up one address when it tries the next, so it fails for a
 * device whose round trip is longer than the delay.
 */

import net from "node:net";

const NEXT_ADDRESS_MILLISECONDS = 250;

/** Rejects once every address has failed. */
export function connectToAny(addresses: readonly string[], port: number): Promise<net.Socket> {
  return new Promise((resolve, reject) => {
    const untried = alternating(addresses);
    const connecting = new Set<net.Socket>();
    let timer: NodeJS.Timeout | undefined;
    const tryNext = (): void => {
      clearTimeout(timer);
      const host = untried.shift();
      if (host === undefined) return;
      timer = setTimeout(tryNext, NEXT_ADDRESS_MILLISECONDS);
      const socket = net.connect({ host, port });
      connecting.add(socket);
      socket.on("error", (error) => {
        if (!connecting.delete(socket)) return;
        tryNext();
        if (!connecting.size) reject(error);
      });
      socket.on("connect", () => {
        clearTimeout(timer);
        for (const other of connecting) if (other !== socket) other.destroy();
        connecting.clear();
        resolve(socket);
      });
    };
    tryNext();
  });
}

/** IPv4 and IPv6 by turns, so that a family that does not work costs one delay. */
function alternating(addresses: readonly string[]): string[] {
  const family = net.isIP(addresses[0] ?? "");
  const first = addresses.filter((each) => net.isIP(each) === family);
  const second = addresses.filter((each) => net.isIP(each) !== family);
  return first.flatMap((each) => [each, ...second.splice(0, 1)]).concat(second);
}

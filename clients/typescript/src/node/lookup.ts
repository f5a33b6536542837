/**
 * Finds a host's addresses in a way that an exit can interrupt.
 *
 * Node.js cannot exit, even by `process.exit`, while the system's resolver waits for a silent name
 * server. So the name server is asked directly, and the system only when it should answer at once.
 */

import dns from "node:dns";
import { isIP } from "node:net";
import { textOf } from "./text.js";

const HOSTS =
  process.platform === "win32"
    ? `${process.env.SystemRoot ?? "C:\\Windows"}\\System32\\drivers\\etc\\hosts`
    : "/etc/hosts";
const SECOND_FAMILY_MILLISECONDS = 50; // as RFC 8305 advises

/** At least one. Throws if there is none. */
export async function addressesOf(host: string): Promise<string[]> {
  if (isIP(host)) return [host];
  // People block telemetry in the hosts file, so it comes first.
  const listed = textOf(HOSTS).replace(/#.*/g, "").toLowerCase().split(/\s+/);
  const found = host === "localhost" || listed.includes(host) ? [] : await askNameServer(host);
  if (found.length) return found;
  return (await dns.promises.lookup(host, { all: true })).map(({ address }) => address);
}

/** Empty if the name server does not know the name. Throws if it is silent. */
async function askNameServer(host: string): Promise<string[]> {
  const resolver = new dns.promises.Resolver();
  const ask = async (family: 4 | 6): Promise<string[]> => {
    try {
      const addresses = await resolver[`resolve${family}`](host);
      setTimeout(() => resolver.cancel(), SECOND_FAMILY_MILLISECONDS);
      return addresses;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === dns.TIMEOUT) throw error;
      return [];
    }
  };
  return (await Promise.all([ask(4), ask(6)])).flat();
}

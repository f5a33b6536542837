/** An envelope: one cell, encrypted to the operator's key with HPKE (RFC 9180). */

import type * as Core from "@hpke/core";
import { toHex, utf8, viewOf } from "../bytes.js";

export type Hpke = Pick<
  typeof Core,
  "Aes128Gcm" | "CipherSuite" | "DhkemP256HkdfSha256" | "HkdfSha256"
>;

/** The generation and the window, outside of which an envelope does not open. */
interface Binding {
  metric: string;
  fingerprint: number;
  window: number;
}

// P-256 is y² = x³ - 3x + B, modulo PRIME.
const PRIME = 2n ** 256n - 2n ** 224n + 2n ** 192n + 2n ** 96n - 1n;
const B = 0x5ac635d8aa3a93e7b3ebbd55769886bc651d06b0cc53b0f63bce3c3e27d2604bn;

/** Web Crypto checks the point too, but too late for an error in the constructor. */
export function publicKeyOf(base64: string): Uint8Array {
  if (/^B[A-P][A-Za-z0-9+/]{85}=$/.test(base64)) {
    const point = Uint8Array.from(atob(base64), (each) => each.charCodeAt(0));
    const numberAt = (start: number): bigint =>
      BigInt(`0x${toHex(point.slice(start, start + 32))}`);
    const [x, y] = [numberAt(1), numberAt(33)];
    if (x < PRIME && y < PRIME && (x ** 3n - 3n * x + B - y ** 2n) % PRIME === 0n) return point;
  }
  throw new TypeError("must be a point of P-256, as `hushtally relay keygen` prints it");
}

/** Each envelope has a new ephemeral key, from the system's generator. */
export async function sealer(
  hpke: Hpke,
  publicKey: Uint8Array,
): Promise<(cell: number, binding: Binding) => Promise<Uint8Array>> {
  const suite = new hpke.CipherSuite({
    kem: new hpke.DhkemP256HkdfSha256(),
    kdf: new hpke.HkdfSha256(),
    aead: new hpke.Aes128Gcm(),
  });
  const recipientPublicKey = await suite.kem.deserializePublicKey(publicKey);
  return async (cell, { metric, fingerprint, window }) => {
    const info = utf8(["hushtally relay 1", metric, fingerprint, window].join("\0"));
    const plaintext = new Uint8Array(4);
    viewOf(plaintext).setUint32(0, cell);
    const { enc, ct } = await suite.seal({ recipientPublicKey, info }, plaintext);
    return Uint8Array.of(...new Uint8Array(enc), ...new Uint8Array(ct));
  };
}

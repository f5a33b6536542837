/** The hash family, and the noise that a device remembers by deriving it from its secret. */

import { hmacSha256, md5, sha256, shake256 } from "#crypto";
import { utf8, viewOf } from "./bytes.js";
import { Coins, uniformsOf } from "./coins.js";

const word = (number: bigint): bigint => BigInt.asUintN(64, number);

/** Output number `cohort` of SplitMix64, seeded with the value's SHA-256. */
export function bucketOf(value: Uint8Array, cohort: number, buckets: number): number {
  const key = viewOf(sha256(value)).getBigUint64(0, true);
  let mixed = word(key + BigInt(cohort + 1) * 0x9e3779b97f4a7c15n);
  mixed = word((mixed ^ (mixed >> 30n)) * 0xbf58476d1ce4e5b9n);
  mixed = word((mixed ^ (mixed >> 27n)) * 0x94d049bb133111ebn);
  return Number((((mixed ^ (mixed >> 31n)) >> 32n) * BigInt(buckets)) >> 32n);
}

/** The bits that a value sets, as the named one of Google's RAPPOR clients hashes it. */
export function bloomBits(
  value: string,
  cohort: number,
  { bits, hashes, hash }: { bits: number; hashes: number; hash: string },
): number[] {
  const message = Uint8Array.from([0, 0, 0, 0, ...utf8(value)]);
  viewOf(message).setUint32(0, cohort);
  const digest = viewOf(md5(message));
  const isWide = hash === "java" || bits > 256;
  return Array.from(
    { length: hashes },
    (_, at) => (isWide ? digest.getUint16(2 * at, hash !== "java") : digest.getUint8(at)) % bits,
  );
}

/** Gives `count` lasting numbers in [0, 1). */
export type Memory = (purpose: string, key: string | number, count: number) => number[];

/** One device's lasting coins for one metric. A change here would redraw everybody's noise. */
export function memoryOf(secret: Uint8Array, metric: string, fingerprint: number): Memory {
  return (purpose, key, count) => {
    const metricKey = hmacSha256(secret, utf8(`${metric}\0${fingerprint}`));
    return uniformsOf(shake256(hmacSha256(metricKey, utf8(`${purpose}\0${key}`)), 8 * count));
  };
}

/** Hands out the lasting numbers of one purpose and key in turn. */
export function lastingCoins(memory: Memory, purpose: string, key: string | number): Coins {
  let [numbers, used]: [number[], number] = [[], 0];
  return new Coins((count) => {
    used += count;
    if (used > numbers.length) numbers = memory(purpose, key, 2 * used);
    return numbers.slice(used - count, used);
  });
}

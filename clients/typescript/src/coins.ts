/** Draws from a source of uniform numbers, which is fresh or is remembered. */

import { randomBytes } from "#crypto";
import { viewOf } from "./bytes.js";

const WHOLE = 2 ** 53;

export const ascending = (a: number, b: number): number => a - b;

/** A number in [0, 1) from the top 53 bits of each little-endian word. */
export function uniformsOf(bytes: Uint8Array): number[] {
  const words = viewOf(bytes);
  return Array.from({ length: bytes.length / 8 }, (_, at) => {
    const [low, high] = [words.getUint32(8 * at, true), words.getUint32(8 * at + 4, true)];
    return (high * 2 ** 21 + (low >>> 11)) / WHOLE;
  });
}

/** Each draw takes the source's next number, so a change of order redraws lasting noise. */
export class Coins {
  constructor(readonly uniforms: (count: number) => number[]) {}

  uniform(): number {
    return this.uniforms(1)[0]!;
  }

  /** Rounding makes true likelier, so callers ask for the outcome that adds noise. */
  chance(probability: number): boolean {
    return this.uniform() < probability;
  }

  /** A whole number from 0. No number's chance is off by more than 2^-52. */
  below(limit: number): number {
    return Math.floor(this.uniform() * limit);
  }

  /** A uniform subset in ascending order, by Floyd's method. */
  distinctBelow(limit: number, count: number): number[] {
    const chosen = new Set<number>();
    for (let last = limit - count; last < limit; last++) {
      const drawn = this.below(last + 1);
      chosen.add(chosen.has(drawn) ? last : drawn);
    }
    return [...chosen].sort(ascending);
  }
}

/** The system's cryptographic generator. */
export const FRESH = new Coins((count) => uniformsOf(randomBytes(8 * count)));

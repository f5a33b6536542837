/** Writes the Post of protos/relay.proto, and reads the relay's answer to one. */

import { fromHex, toHex, utf8, viewOf } from "../bytes.js";
import * as json from "../json.js";
import type { Batch } from "../state.js";
import type { Log } from "../types.js";
import { bytesField, fixed32Field, numberField, type Report } from "../wire.js";
import { type Hpke, sealer } from "./envelopes.js";
import type { RelayedMetric } from "./metric.js";

/** One metric's answer before it is sealed. A device stores these, so their form must stay. */
export interface Part {
  metric: string;
  fingerprint: number;
  window: number;
  cells: number;
  sigma: number;
  segment: string;
  indexes: readonly number[];
}

export function partOf(report: Report, { cells, sigma }: RelayedMetric): Part {
  const { metric, fingerprint, time: window, segment, indexes = [report.index!] } = report;
  return { metric, fingerprint, window, cells, sigma, segment, indexes };
}

/** Undefined if they are damaged. */
export function storedParts(stored: unknown): Part[] | undefined {
  try {
    return json.listOf(stored, json.object).map((part) => ({
      metric: json.string(part.metric),
      fingerprint: json.whole(part.fingerprint),
      window: json.whole(part.window),
      cells: json.whole(part.cells),
      sigma: json.number(part.sigma),
      segment: json.string(part.segment),
      indexes: json.listOf(part.indexes, json.whole),
    }));
  } catch {
    return undefined;
  }
}

export async function postBytes(hpke: Hpke, key: Uint8Array, parts: Part[]): Promise<Uint8Array> {
  const seal = await sealer(hpke, key);
  const partBytes = async (part: Part): Promise<number[]> => {
    const envelopes = await Promise.all(part.indexes.map((cell) => seal(cell, part)));
    // In the order of their cells, their places would tell items from pads.
    const ordered = envelopes.map(toHex).sort().map(fromHex);
    return bytesField(2, [
      ...bytesField(1, utf8(part.metric)),
      ...fixed32Field(2, part.fingerprint),
      ...numberField(3, part.window),
      ...numberField(4, part.cells),
      ...doubleField(5, part.sigma),
      ...bytesField(6, utf8(part.segment)),
      ...ordered.flatMap((envelope) => bytesField(7, envelope)),
    ]);
  };
  const written = await Promise.all(parts.map(partBytes));
  return Uint8Array.from([...bytesField(1, key), ...written.flat()]);
}

function doubleField(field: number, number: number): number[] {
  const bytes = new Uint8Array(8);
  viewOf(bytes).setFloat64(0, number, true);
  return [(field << 3) | 1, ...bytes];
}

/** Only the post's own metrics and plain reasons reach the app's log. */
export function takenOf({ fingerprints }: Batch, text: string, log: Log): string[] {
  let answer;
  try {
    answer = json.object(JSON.parse(text));
  } catch {
    return [];
  }
  const { taken, refused } = answer;
  for (const [name, reason] of Object.entries(json.isObject(refused) ? refused : {})) {
    const isPlain = typeof reason === "string" && /^[a-z_]{1,40}$/.test(reason);
    if (fingerprints.has(name))
      log(`the relay refused ${name}${isPlain ? `: ${reason}` : ""}`, "warning");
  }
  return [...fingerprints.keys()].filter((name) => Array.isArray(taken) && taken.includes(name));
}

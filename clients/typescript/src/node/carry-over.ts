/** Opens the JSON file in which a Node.js program kept its one metric without this library. */

import fs from "node:fs";
import { StorageError } from "../platform.js";
import type { State } from "../state.js";

/** It holds either `counts` and `fullBefore`, or only the latest `window` and its `count`. */
interface Saved {
  counts?: Record<string, number>;
  fullBefore?: number;
  window: number;
  count: number;
  unsent?: string | null;
}

/** Fills a new state. The file does not name its metric, so its counts hold for every one. */
export function carryOver(file: string, state: State, metrics: string[], now: number): void {
  let text;
  try {
    text = fs.readFileSync(file, "utf8");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return;
    throw new StorageError(`cannot read ${file}`);
  }
  try {
    const saved = JSON.parse(text) as Saved;
    // If the latest window lies ahead, the present one may have been used.
    const fullBefore = saved.fullBefore ?? Math.min(saved.window, Math.floor(now) + 1);
    if (!Number.isFinite(fullBefore)) throw new TypeError();
    const windows = Object.entries(saved.counts ?? { [saved.window]: saved.count })
      .filter(([, count]) => count > 0)
      .map(([window]): [number, number] => [Number(window), Number(window)]);
    for (const name of metrics) state.used.set(name, [[-1, fullBefore - 1], ...windows]);
    if (saved.unsent)
      state.queue.push({
        body: Buffer.from(saved.unsent, "base64").toString("hex"),
        fingerprints: new Map([["", 0]]), // one report, of a metric that is not known
        expires: Number.MAX_SAFE_INTEGER, // nor is its window, so the server decides
      });
  } catch {
    state.lostAt = Math.floor(now);
  }
}

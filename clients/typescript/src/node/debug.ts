/** The debug output on standard error. Its lines are written before the call returns. */

import fs from "node:fs";
import path from "node:path";
import type { Client, Debug } from "../debug/events.js";
import { Explainer, type Off } from "../debug/explainer.js";
import { type Line, textOf } from "../debug/text.js";
import { CONSENT, REFUSAL, SECRET } from "../platform.js";
import { isAnotherUsers } from "./location.js";
import { ThreadNetwork } from "./network.js";
import { proxyFor } from "./proxy.js";

/** `folder` is undefined if there is none that can be used. */
export function debugOf(
  client: Client,
  folder: string | undefined,
  isRefused: () => boolean,
): Debug {
  const newNetwork = (): ThreadNetwork => new ThreadNetwork();
  const explainer = new Explainer(client, { place: folder, print, newNetwork, hasProxy });
  const off = (): Off | undefined => {
    if (isRefused()) return "do_not_track";
    if (folder === undefined || isAnotherUsers(folder, SECRET)) return "no_folder";
    const has = (name: string): boolean => fs.existsSync(path.join(folder, name));
    if (client.device.isWithdrawalPending) return "declined";
    if (has(CONSENT)) return undefined;
    return has(REFUSAL) || has(SECRET) ? "declined" : "unasked";
  };
  return (...event) => explainer.explain(event, off()).catch(() => undefined);
}

function print(line: Line): void {
  try {
    // `process.stderr` would end the app with an error event once its pipe is closed.
    fs.writeSync(2, `${textOf(line)}\n`);
  } catch {
    // Nobody is reading.
  }
}

function hasProxy(url: string): boolean {
  try {
    return !!proxyFor(new URL(url));
  } catch {
    return true; // one that cannot be used
  }
}

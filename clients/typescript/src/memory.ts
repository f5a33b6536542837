/** A device for an app's unit tests, which has no disk and no network. */

import type { Change } from "./held.js";
import { CONSENT, type Files, type Platform } from "./platform.js";

/* eslint-disable @typescript-eslint/require-await -- `async` turns a throw into a rejection */
export function inMemory(): Platform {
  const [texts, changes] = [new Map<string, string>(), [] as Change[]];
  const read = (name: string): string | undefined => texts.get(name);
  const files: Files = {
    read,
    write: (name, text) => texts.set(name, text),
    remove: (name) => texts.delete(name),
    changes: () => changes,
    clearChanges: () => changes.splice(0),
  };
  return {
    store: {
      locked: async (_, work) => work(files),
      look: async (work) => work(read),
      async record(change, save) {
        if (read(CONSENT)) changes.push(change);
        save();
      },
      withdraw: async () => texts.delete(CONSENT),
    },
    isOff: () => false,
  };
}

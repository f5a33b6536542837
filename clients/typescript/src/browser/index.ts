/** The library for web pages, their workers, and Electron's renderers. */

import { SharedTelemetry } from "../telemetry.js";
import type { Options } from "../types.js";
import { Database } from "./database.js";
import { fetchNetwork } from "./network.js";

export type { Options, Pending, Value } from "../types.js";

function isTrackingRefused(): boolean {
  const signals = navigator as { globalPrivacyControl?: boolean; doNotTrack?: string | null };
  return signals.globalPrivacyControl === true || signals.doNotTrack === "1";
}

/** Holds an app's values, and sends one randomized report for each metric in each window. */
export class Telemetry extends SharedTelemetry {
  /**
   * Stores nothing. Throws TypeError for a bad manifest, URL or name.
   *
   * @param manifest The text that `hushtally manifest` prints, or that text parsed.
   * @param url The collector's, such as https://example.org/v1/reports.
   * @param name Names the IndexedDB database, `hushtally:NAME`. All of the app's tabs share it.
   */
  constructor(manifest: string | object, url: string | URL, name: string, options: Options = {}) {
    if (!name) throw new TypeError("the name is missing; give one that the app will keep");
    const store = new Database(`hushtally:${name}`);
    super(manifest, url, { store, newNetwork: () => fetchNetwork, isTrackingRefused }, options);
    // This opens the database, if there is one. A closing page would have no time for that.
    void this.isEnabled();
  }
}

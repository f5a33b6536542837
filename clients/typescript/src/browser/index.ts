/** The library for web pages, their workers, and Electron's renderers. */

import type { ManifestSource } from "../manifest-source.js";
import type { Platform } from "../platform.js";
import { argumentsOf, SharedTelemetry, type Url } from "../telemetry.js";
import type { Options as SharedOptions } from "../types.js";
import { Database } from "./database.js";
import { fetchNetwork } from "./network.js";

export type { Consent, Pending, Value } from "../types.js";

export interface Options extends SharedOptions {
  /** What `isTrackingRefused()` gives in the page. A worker needs it, and is off without it. */
  trackingRefused?: boolean | undefined;
}

/** Whether Global Privacy Control or Do Not Track is on. Ask in a page: no worker sees the latter. */
export function isTrackingRefused(): boolean {
  const signals = navigator as { globalPrivacyControl?: boolean; doNotTrack?: string | null };
  return signals.globalPrivacyControl === true || signals.doNotTrack === "1";
}

/** Holds an app's values, and sends one randomized report for each metric in each window. */
export class Telemetry extends SharedTelemetry {
  /**
   * Stores nothing new. Throws TypeError for a bad manifest, URL or name.
   *
   * @param manifest What `hushtally manifest` prints: as text, as bytes, parsed or imported.
   * @param url The collector's, such as https://example.org/v1/reports.
   * @param options With `app`, which names the database `hushtally:APP`. All tabs share it.
   */
  constructor(manifest: ManifestSource, url: string | URL, options: Options & { app: string });
  /** A relayed manifest holds its URL, and needs the class of "hushtally-client/relay". */
  constructor(manifest: ManifestSource, options: Options & { app: string });
  /** @param name Stands for `app`, so that a call with a folder also runs in a browser. */
  constructor(manifest: ManifestSource, url: Url, name: string, options?: Options);
  constructor(manifest: ManifestSource, ...rest: unknown[]) {
    const [url, name, options] = argumentsOf<Options>(rest);
    const { trackingRefused } = options;
    const isBlind = "WorkerGlobalScope" in globalThis && typeof trackingRefused !== "boolean";
    const place = `hushtally:${name}`;
    const platform: Platform = {
      store: new Database(place),
      newNetwork: () => fetchNetwork,
      isOff: () => isBlind || !!trackingRefused || isTrackingRefused(),
    };
    if (isBlind) {
      const cure = "pass the page's isTrackingRefused() as trackingRefused";
      platform.problem = [`a worker cannot see Do Not Track; ${cure}`, "warning"];
    }
    if (options.debug) {
      platform.debug = (client) => {
        // If it cannot be loaded, the browser says so in the console, and the app runs on.
        const loaded = import("./debug.js")
          .then((module) => module.explainerOf(client, place, platform))
          .catch(() => undefined);
        return (...event) =>
          Promise.all([loaded, this.consent()])
            .then(([explain, consent]) => explain?.(event, consent))
            .catch(() => undefined);
      };
    }
    super(manifest, url, platform, options);
    // This opens the database, if there is one. A closing page would have no time for that.
    void this.isEnabled();
  }
}

/** The library for Node.js and Electron's main process. */

import path from "node:path";
import type { Platform } from "../platform.js";
import { SharedTelemetry } from "../telemetry.js";
import type { Options as SharedOptions } from "../types.js";
import { carryOver } from "./carry-over.js";
import { Folder } from "./folder.js";
import { ThreadNetwork } from "./network.js";

export type { Pending, Value } from "../types.js";

export interface Options extends SharedOptions {
  /** A JSON file of counts and an unsent batch, which the first `enable` takes over. */
  stateFile?: string | undefined;
}

const isTrackingRefused = (): boolean =>
  !["", "0", "false"].includes((process.env.DO_NOT_TRACK ?? "").trim().toLowerCase());

/** Holds an app's values, and sends one randomized report for each metric in each window. */
export class Telemetry extends SharedTelemetry {
  /**
   * Touches no file. Throws TypeError for a bad manifest, URL or folder.
   *
   * @param manifest The text that `hushtally manifest` prints, or that text parsed.
   * @param url The collector's, such as https://example.org/v1/reports.
   * @param folder Where the device keeps its state. It must last, and belong to this app alone.
   */
  constructor(manifest: string | object, url: string | URL, folder: string, options: Options = {}) {
    if (!folder) throw new TypeError("the folder is missing; give one that lasts between runs");
    const newNetwork = (): ThreadNetwork => new ThreadNetwork();
    const platform: Platform = { store: new Folder(folder), newNetwork, isTrackingRefused };
    if (options.stateFile)
      platform.carryOver = carryOver.bind(null, path.resolve(options.stateFile));
    super(manifest, url, platform, options);
  }
}

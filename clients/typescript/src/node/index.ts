/** The library for Node.js and Electron's main process. */

import path from "node:path";
import type { ManifestSource } from "../manifest-source.js";
import { type Platform, SECRET } from "../platform.js";
import type { ReadRelayed } from "../manifest.js";
import { relayedReader } from "../relay/relay.js";
import { argumentsOf, SharedTelemetry, type Url } from "../telemetry.js";
import type { Options as SharedOptions } from "../types.js";
import { carryOver } from "./carry-over.js";
import { debugOf } from "./debug.js";
import { Folder, NOWHERE } from "./folder.js";
import { folderOfApp, isAnotherUsers, withHome } from "./location.js";
import { ThreadNetwork } from "./network.js";

export type { Consent, Pending, Value } from "../types.js";

export interface Options extends SharedOptions {
  /** A JSON file of counts and an unsent batch, which the first `enable` takes over. */
  stateFile?: string | undefined;
}

const isSet = (variable: string): boolean =>
  !["", "0", "false"].includes((process.env[variable] ?? "").trim().toLowerCase());

/** Whether the person has set `DO_NOT_TRACK`. */
export const isTrackingRefused = (): boolean => isSet("DO_NOT_TRACK");

/** Holds an app's values, and sends one randomized report for each metric in each window. */
export class Telemetry extends SharedTelemetry {
  // Loaded on first use, so that a direct app starts no slower.
  protected static override readonly readRelayed: ReadRelayed = relayedReader(
    () => import("@hpke/core"),
  );

  /**
   * Changes no file. Throws TypeError for a bad manifest, URL or name.
   *
   * @param manifest What `hushtally manifest` prints: as text, as bytes, parsed or imported.
   * @param url The collector's, such as https://example.org/v1/reports.
   * @param options With `app`, which picks a folder among the user's own.
   */
  constructor(manifest: ManifestSource, url: string | URL, options: Options & { app: string });
  /** A relayed manifest holds its URL. */
  constructor(manifest: ManifestSource, options: Options & { app: string });
  /** @param folder An absolute path, or one below `~`. It must last, and be this app's alone. */
  constructor(manifest: ManifestSource, url: Url, folder: string, options?: Options);
  constructor(manifest: ManifestSource, ...rest: unknown[]) {
    const [url, place, options] = argumentsOf<Options>(rest);
    const folder = withHome(options.app ? folderOfApp(place) : place);
    const platform = platformAt(folder);
    if (options.debug || isSet("HUSHTALLY_DEBUG")) {
      const usable = platform.problem ? undefined : folder;
      platform.debug = (client) => debugOf(client, usable, isTrackingRefused);
    }
    if (options.stateFile)
      platform.carryOver = carryOver.bind(null, path.resolve(options.stateFile));
    super(manifest, url, platform, options);
  }
}

function platformAt(folder: string | undefined): Platform {
  const newNetwork = (): ThreadNetwork => new ThreadNetwork();
  const off = { store: NOWHERE, newNetwork, isOff: () => true };
  if (folder === undefined) return { ...off, problem: ["this user has no home folder", "info"] };
  if (!path.isAbsolute(folder)) {
    const cause = `the folder ${folder} is relative, so each working folder would be a new device`;
    return { ...off, problem: [`${cause}; give { app: "NAME" } or an absolute path`, "warning"] };
  }
  const isOff = (): boolean => isTrackingRefused() || isAnotherUsers(folder, SECRET);
  return { store: new Folder(folder), newNetwork, isOff };
}

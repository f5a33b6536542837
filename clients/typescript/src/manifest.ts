/** The manifest that an app ships with: its metrics, their values and their windows. */

import { Choices } from "./choices.js";
import * as json from "./json.js";
import { type ManifestSource, parsed } from "./manifest-source.js";
import type { Randomizer } from "./randomizers.js";
import type { Relay } from "./route.js";

export const JOINER = "|";
/** As a histogram's default, it has a bucket of its own. */
export const NO_NUMBER = "none";
const YEAR = 365 * 86_400;
export const TOP_KEYS = "format_version device_epsilon metrics";
export const KEYS =
  "mechanism fingerprint start window lateness end epsilon lifetime_epsilon identifies_device " +
  "segments other_segment kind values fields range default optional parameters " +
  "description lasting one_in possible_values fixed";
const IN_FORMAT_1 = {
  description: "",
  lasting: false,
  one_in: 1,
  possible_values: null,
  fixed: [],
};
const KINDS = ["choice", "text", "number", "table", "set"] as const;
const PARAMETERS = {
  randomized_response: ["local_epsilon"],
  unary_encoding: ["local_epsilon"],
  sampled_flags: ["local_epsilon"],
  subset_selection: ["local_epsilon", "subset_size"],
  histogram: [
    "local_epsilon",
    "edges",
    "group_size",
    "groups",
    "bucket_subset_size",
    "group_subset_size",
  ],
  local_hashing: ["local_epsilon", "cohorts", "buckets"],
  set_hashing: ["local_epsilon", "cohorts", "buckets", "max_items"],
  heavy_hitters: ["local_epsilon", "cohorts", "buckets", "max_length"],
  count_mean_sketch: ["local_epsilon", "rows", "columns"],
  hadamard_sketch: ["local_epsilon", "rows", "columns"],
  one_bit_mean: ["local_epsilon", "maximum", "steps", "gamma"],
  d_bit_flip: ["local_epsilon", "buckets", "d"],
  rappor: ["f", "p", "q", "bits", "hashes", "cohorts", "hash"],
} as const;

export type Kind = (typeof KINDS)[number];
export type Mechanism = keyof typeof PARAMETERS;
export type ParametersOf<Name extends Mechanism> = {
  [Key in (typeof PARAMETERS)[Name][number]]: Key extends "edges"
    ? number[]
    : Key extends "hash"
      ? string
      : number;
};

/** One question of the manifest. docs/wire-format.md describes its keys. */
export class Metric {
  readonly mechanism: Mechanism;
  readonly kind: Kind;
  readonly parameters: Record<string, unknown>;
  readonly fingerprint: number;
  readonly start: number;
  readonly window: number;
  readonly lateness: number;
  readonly end: number | null;
  readonly epsilon: number;
  readonly lifetimeEpsilon: number | null;
  readonly description: string;
  readonly lasting: boolean;
  readonly oneIn: number;
  /** The most local epsilon that its reports can cost in any 365 days. */
  readonly epsilonInAYear: number;
  /** Remembered noise is an identifier. */
  readonly isLinkable: boolean;
  readonly fixed: readonly string[];
  readonly hasNone: boolean;
  readonly segments: Choices;
  readonly otherSegment: string | null;
  readonly values: Choices;
  readonly fields: readonly (readonly [name: string, choices: Choices])[];
  readonly lowest: number;
  readonly highest: number;
  readonly default: unknown;
  readonly optional: boolean;
  /** Only a relayed metric has these three. */
  declare readonly cells?: number;
  declare readonly sigma?: number;
  declare readonly randomizer?: Randomizer<never>;

  /** `known` gives the parameters of each mechanism that it may have. */
  constructor(
    readonly name: string,
    entry: Record<string, unknown>,
    known: Record<string, readonly string[]> = PARAMETERS,
  ) {
    const at = <Item>(key: string, read: (item: unknown) => Item): Item =>
      json.at(entry, key, read);
    this.mechanism = at("mechanism", json.string) as Mechanism;
    this.kind = at("kind", json.string) as Kind;
    if (!Object.hasOwn(known, this.mechanism) || !KINDS.includes(this.kind)) {
      throw new TypeError("needs a later version of hushtally-client");
    }
    this.parameters = at("parameters", (given) =>
      parametersOf(known[this.mechanism]!, json.object(given)),
    );
    this.fingerprint = at("fingerprint", json.whole);
    this.start = at("start", json.whole);
    this.window = at("window", json.positive);
    this.lateness = at("lateness", json.whole);
    this.end = at("end", numberOrNull);
    this.epsilon = at("epsilon", json.number);
    this.lifetimeEpsilon = at("lifetime_epsilon", numberOrNull);
    this.description = at("description", json.string);
    this.lasting = at("lasting", json.boolean);
    this.oneIn = at("one_in", json.positive);
    this.isLinkable = at("identifies_device", json.boolean) || this.lasting;
    const possible = at("possible_values", (given) => json.orNull(given, json.positive));
    // A year can begin and end inside a window, and likewise inside a block of `one_in`.
    const reports = Math.ceil(YEAR / (this.window * this.oneIn)) + 1;
    this.epsilonInAYear =
      this.epsilon * (this.lasting && possible ? Math.min(reports, possible) : reports);
    this.segments = at("segments", choices);
    this.otherSegment = at("other_segment", (given) => json.orNull(given, json.string));
    this.values = at("values", choices);
    this.fields = at("fields", (given) =>
      json
        .listOf(given, json.object)
        .map(
          (field) =>
            [json.at(field, "name", json.string), json.at(field, "values", choices)] as const,
        ),
    );
    [this.lowest, this.highest] = at("range", (given) => json.pairOf(given ?? [0, 0], json.number));
    this.default = entry.default;
    this.optional = at("optional", json.boolean);
    this.hasNone = this.mechanism === "histogram" && this.default === NO_NUMBER;
    if (this.kind === "number" && !this.hasNone) at("default", numberOrNull);
    const fixed = at("fixed", choices).listed;
    if (!fixed.every((each) => this.fields.some(([field]) => field === each))) {
      throw new TypeError("fixed: must name fields");
    }
    this.fixed = this.lasting ? [] : fixed;
  }

  /** The start of the window around this time, even before `start` or after `end`. */
  windowAt(now: number): number {
    return this.start + Math.floor((Math.floor(now) - this.start) / this.window) * this.window;
  }

  hasEnded(now: number): boolean {
    return this.end !== null && this.windowAt(now) >= this.end;
  }
}

const choices = (given: unknown): Choices => new Choices(json.listOf(given, json.string));

const numberOrNull = (given: unknown): number | null => json.orNull(given, json.number);

/** A missing number would be NaN in a randomizer, which would then add no noise. */
function parametersOf(
  keys: readonly string[],
  given: Record<string, unknown>,
): Record<string, unknown> {
  const read = (key: string, value: unknown): unknown => {
    if (key === "edges") return json.listOf(value, json.number);
    return key === "hash" ? json.string(value) : json.number(value);
  };
  return Object.fromEntries(
    keys.map((key) => [key, json.at(given, key, (value) => read(key, value))]),
  );
}

export interface Manifest {
  /** In order of name. */
  metrics: ReadonlyMap<string, Metric>;
  /** The bound, or without one the device total. */
  deviceEpsilon: number;
  relay?: Relay;
}

/** Allows for the rounding of a sum. Everything is over a bound that is no number. */
export const isOver = (epsilon: number, bound: unknown): boolean =>
  typeof bound !== "number" || epsilon > bound * (1 + 1e-9);

/** An unknown key may hold a rule that this library cannot keep. */
export function withKeys(given: unknown, keys: string): Record<string, unknown> {
  const [object, known] = [json.object(given), keys.split(" ")];
  for (const key of [...Object.keys(object), ...known]) {
    if (!known.includes(key)) throw new TypeError(`${key}: needs a later hushtally-client`);
    if (!(key in object)) throw new TypeError(`${key}: is missing`);
  }
  return object;
}

/** Reads a manifest that names a relay. A browser's direct build has no such code. */
export type ReadRelayed = (manifest: Record<string, unknown>) => Manifest;

/** The metrics, each made by `read`, if they are within the device's bound. */
export function metricsOf<Read extends Metric>(
  manifest: Record<string, unknown>,
  read: (name: string, entry: Record<string, unknown>) => Read,
): { metrics: Map<string, Read>; deviceEpsilon: number } {
  const metrics = json.at(manifest, "metrics", (given) => {
    const entries = json.object(given);
    const names = Object.keys(entries).sort();
    if (!names.length) throw new TypeError("there are none");
    return new Map(
      names.map((name) => [name, json.at(entries, name, (each) => read(name, json.object(each)))]),
    );
  });
  const total = [...metrics.values()].reduce((sum, each) => sum + each.epsilonInAYear, 0);
  const bound = json.at(manifest, "device_epsilon", numberOrNull);
  if (isOver(total, bound ?? total)) {
    throw new TypeError(`its device total of ${total} is over its device_epsilon`);
  }
  return { metrics, deviceEpsilon: bound ?? total };
}

function readFormat1(manifest: Record<string, unknown>): Manifest {
  return metricsOf({ ...manifest, device_epsilon: null }, (name, entry) => {
    if ("relay" in manifest || "cells" in entry || "sigma" in entry)
      throw new TypeError("a relay needs format 2");
    return new Metric(name, { ...entry, ...IN_FORMAT_1 });
  });
}

/** Throws TypeError if this is not a manifest, or is over its own bounds. */
export function readManifest(given: ManifestSource, readRelayed?: ReadRelayed): Manifest {
  let cure = "pass what `hushtally manifest` prints, and not a path or a promise";
  try {
    const manifest = json.object(parsed(given));
    const format = json.at(manifest, "format_version", json.whole);
    if (format === 1) return readFormat1(manifest);
    if (format !== 2) throw new TypeError("its format needs another version of hushtally-client");
    if (!("relay" in manifest)) {
      withKeys(manifest, TOP_KEYS);
      return metricsOf(manifest, (name, entry) => new Metric(name, withKeys(entry, KEYS)));
    }
    if (readRelayed) return readRelayed(manifest);
    cure = 'import Telemetry from "hushtally-client/relay", or dist/browser-relay.min.js';
    throw new TypeError("a relay needs encryption");
  } catch (cause) {
    throw new TypeError(`cannot use the manifest: ${(cause as Error).message}; ${cure}`, { cause });
  }
}

/** The manifest that an app ships with: its metrics, their values and their windows. */

import { Choices } from "./choices.js";
import * as json from "./json.js";
import { type ManifestSource, parsed } from "./manifest-source.js";

export const JOINER = "|";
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
  readonly identifiesDevice: boolean;
  readonly segments: Choices;
  readonly otherSegment: string | null;
  readonly values: Choices;
  readonly fields: readonly (readonly [name: string, choices: Choices])[];
  readonly lowest: number;
  readonly highest: number;
  readonly default: unknown;
  readonly optional: boolean;

  constructor(
    readonly name: string,
    entry: Record<string, unknown>,
  ) {
    const at = <Item>(key: string, read: (item: unknown) => Item): Item =>
      json.at(entry, key, read);
    this.mechanism = at("mechanism", json.string) as Mechanism;
    this.kind = at("kind", json.string) as Kind;
    if (!Object.hasOwn(PARAMETERS, this.mechanism) || !KINDS.includes(this.kind)) {
      throw new TypeError("needs a later version of hushtally-client");
    }
    this.parameters = at("parameters", (given) => parametersOf(this.mechanism, json.object(given)));
    this.fingerprint = at("fingerprint", json.whole);
    this.start = at("start", json.whole);
    this.window = at("window", json.positive);
    this.lateness = at("lateness", json.whole);
    this.end = at("end", numberOrNull);
    this.epsilon = at("epsilon", json.number);
    this.lifetimeEpsilon = at("lifetime_epsilon", numberOrNull);
    this.identifiesDevice = at("identifies_device", json.boolean);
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
  mechanism: Mechanism,
  given: Record<string, unknown>,
): Record<string, unknown> {
  const read = (key: string, value: unknown): unknown => {
    if (key === "edges") return json.listOf(value, json.number);
    return key === "hash" ? json.string(value) : json.number(value);
  };
  return Object.fromEntries(
    PARAMETERS[mechanism].map((key) => [key, json.at(given, key, (value) => read(key, value))]),
  );
}

function metricsOf(given: unknown): Map<string, Metric> {
  const entries = json.object(given);
  const names = Object.keys(entries).sort();
  if (!names.length) throw new TypeError("there are none");
  return new Map(
    names.map((name) => [
      name,
      json.at(entries, name, (each) => new Metric(name, json.object(each))),
    ]),
  );
}

/** The metrics in order of name. Throws TypeError if this is not a manifest. */
export function readManifest(given: ManifestSource): ReadonlyMap<string, Metric> {
  try {
    const manifest = json.object(parsed(given));
    if (json.at(manifest, "format_version", json.whole) !== 1) {
      throw new TypeError("its format needs another version of hushtally-client");
    }
    return json.at(manifest, "metrics", metricsOf);
  } catch (cause) {
    const cure = "pass what `hushtally manifest` prints, and not a path or a promise";
    throw new TypeError(`cannot use the manifest: ${(cause as Error).message}; ${cure}`, { cause });
  }
}

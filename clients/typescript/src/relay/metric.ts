/** A metric whose answers are cells, chosen by randomized response. */

import { ascending } from "../coins.js";
import * as json from "../json.js";
import { isOver, KEYS, type Kind, type Manifest, Metric, withKeys } from "../manifest.js";
import { bucketAmong, place, type Randomizer, respond } from "../randomizers.js";

const MOST_ITEMS = 64;
const PARAMETERS = {
  randomized_response: ["local_epsilon"],
  histogram: ["local_epsilon", "edges"],
  padded_set: ["local_epsilon", "max_items"],
};
const MECHANISM_OF: Partial<Record<Kind, string>> = {
  choice: "randomized_response",
  table: "randomized_response",
  number: "histogram",
  set: "padded_set",
};

export interface RelayedManifest extends Manifest {
  metrics: ReadonlyMap<string, RelayedMetric>;
}

export function aboveZero(given: unknown): number {
  if (json.number(given) <= 0) throw new TypeError("must be above 0");
  return given as number;
}

export class RelayedMetric extends Metric {
  override readonly sigma: number;
  override readonly cells: number;
  /** How many a device sends, which is also the squared sensitivity. */
  readonly envelopes: number;

  constructor(name: string, entry: Record<string, unknown>) {
    super(name, withKeys(entry, `${KEYS} cells sigma`), PARAMETERS);
    const fitsKind =
      this.mechanism === MECHANISM_OF[this.kind] &&
      (this.kind === "table") === this.fields.length > 0;
    if (this.optional || !fitsKind) throw new TypeError("cannot be relayed");
    this.sigma = json.at(entry, "sigma", aboveZero);
    this.cells = json.at(entry, "cells", json.positive);
    this.envelopes = this.kind === "set" ? json.at(this.parameters, "max_items", json.positive) : 1;
    if (this.envelopes > MOST_ITEMS)
      throw new TypeError(`max_items: must be at most ${MOST_ITEMS}`);
    if (this.cells !== this.#cellsOfValues()) throw new TypeError("cells: must fit the values");
    // The notice and the consent rest on `epsilon`, and the noise on `local_epsilon`.
    if (isOver(this.envelopes * json.at(this.parameters, "local_epsilon", aboveZero), this.epsilon))
      throw new TypeError("epsilon: is below what its noise gives");
  }

  envelopesIn(seconds: number): number {
    return Math.ceil(seconds / this.window) * this.envelopes;
  }

  override readonly randomizer: Randomizer<{ local_epsilon: number; edges: number[] }> = (
    coins,
    value,
    { local_epsilon, edges },
  ) => {
    const noisy = (cell: number): number => respond(coins, [cell, this.cells], local_epsilon);
    if (this.kind === "number") return { index: noisy(bucketAmong(edges, value)) };
    if (this.kind !== "set") return { index: noisy(place(this, value)[0]) };
    const held = (value as string[]).map((item) => place(this, item)[0]).sort(ascending);
    const kept = coins.distinctBelow(held.length, Math.min(held.length, this.envelopes));
    const sent = this.#padded(kept.map((at) => held[at]!)).map(noisy);
    return { indexes: this.#padded(sent).sort(ascending) };
  };

  /** The distinct cells, filled up with the lowest unused pads. */
  #padded(cells: number[]): number[] {
    const distinct = new Set(cells);
    for (let pad = this.values.listed.length; distinct.size < this.envelopes; pad++)
      distinct.add(pad);
    return [...distinct];
  }

  #cellsOfValues(): number {
    const { kind, values, fields, parameters, hasNone } = this;
    if (kind === "number") return (parameters.edges as number[]).length - 1 + +hasNone;
    if (kind === "table") return fields.reduce((count, [, each]) => count * each.listed.length, 1);
    return values.listed.length && values.listed.length + (kind === "set" ? this.envelopes : 0);
  }
}

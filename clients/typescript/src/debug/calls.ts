/** What became of a call that records. */

import { asText } from "../choices.js";
import { JOINER, type Manifest, type Metric } from "../manifest.js";
import { isCountable, readGiven, type Verb } from "../values.js";
import { type Line, quoted } from "./text.js";

const LONGEST_NAME = 64;

export function lineOfCall(
  metrics: Manifest["metrics"],
  [verb, name, given]: [Verb | "segment", string, unknown],
  isEnabled: boolean,
): Line {
  const metric = metrics.get(name);
  if (!metric) return ["no_metric", quoted(name), quoted(nearest(name, [...metrics.keys()]))];
  if (!fits(metric, verb)) return ["bad_call", name, verb];
  const bad = (wanted: string): Line => ["bad_value", name, quoted(given), wanted];
  if (verb === "segment") {
    const text = asText(given);
    return text === null ? bad("a string") : ["segment", name, quoted(text)];
  }
  const [valid, isWhole] = readGiven(metric, verb, given);
  if (!isWhole) return bad(wantedBy(metric));
  return [isEnabled ? "recorded" : "not_stored", name, quoted(valid)];
}

function fits(metric: Metric, verb: Verb | "segment"): boolean {
  if (verb === "segment") return metric.segments.listed.length > 0;
  if (verb === "count") return isCountable(metric);
  return verb !== "add" || metric.kind === "set";
}

function wantedBy({ kind, values: { listed }, fields }: Metric): string {
  const table = new Map(fields.map(([name, choices]) => [name, choices.listed]));
  return {
    choice: `one of ${quoted(listed)}`,
    number: "a number",
    text: "a string",
    set: listed.length ? `items of ${quoted(listed)}` : `strings without ${JOINER}`,
    table: `fields of ${quoted(table)}`,
  }[kind];
}

function nearest(given: unknown, names: string[]): string {
  const letters = Array.from(typeof given === "string" ? given.toLowerCase() : "");
  const distances = names.map((name) =>
    distance(letters.slice(0, LONGEST_NAME), name.toLowerCase()),
  );
  return names[distances.indexOf(Math.min(...distances))]!;
}

/** Levenshtein's. */
function distance(letters: string[], name: string): number {
  let row = [0, ...letters.map((_, at) => at + 1)];
  for (const other of name) {
    const next = [row[0]! + 1];
    for (const [at, letter] of letters.entries())
      next.push(Math.min(next[at]! + 1, row[at + 1]! + 1, row[at]! + +(letter !== other)));
    row = next;
  }
  return row.at(-1)!;
}

/** Checks what an app records, and decides what is reported in place of a bad or missing value. */

import { toHex, utf8 } from "./bytes.js";
import { type Choices, normalText } from "./choices.js";
import type { Coins } from "./coins.js";
import { JOINER, type Metric, NO_NUMBER } from "./manifest.js";
import type { Pending } from "./types.js";

// These keep the stored values small, so that saving them cannot fail because of one value.
const LONGEST_TEXT = 2048;
const MOST_OPEN_ITEMS = 256;

/** Of a table, it holds null for each field that was given a bad value. */
export type Valid = Pending["value"];

/** A string, a number, a set's items, or a table's values in the order of its fields. */
export type Reported = string | number | string[];

export type Verb = "set" | "add" | "sample" | "count";

export const isCountable = ({ kind, lasting }: Metric): boolean => kind === "number" && !lasting;

/** What `read` makes of a call's argument. An amount is not clamped, and a bad one is 0. */
export function readGiven(metric: Metric, verb: Verb, given: unknown): [Valid, boolean] {
  if (verb === "count") {
    const amount = typeof given === "bigint" ? Number(given) : given;
    return Number.isFinite(amount) ? [amount as number, true] : [0, false];
  }
  try {
    return read(metric, verb === "add" ? [given] : given);
  } catch {
    return [null, false]; // the app's own getter or proxy has thrown
  }
}

/** The valid part of a value, or null, and whether all of it was valid. */
export function read(metric: Metric, value: unknown): [valid: Valid, isWhole: boolean] {
  const type = Object.prototype.toString.call(value).slice(8, -1);
  if (metric.kind === "table" && (type === "Map" || type === "Object")) {
    const given = new Map(
      type === "Map" ? (value as Map<unknown, unknown>) : Object.entries(value as object),
    );
    const known = metric.fields
      .filter(([name]) => given.has(name))
      .map(([name, choices]) => [name, choices.find(given.get(name))] as const);
    const good = known.filter(([, text]) => text !== null);
    return [Object.fromEntries(known), good.length === given.size];
  }
  if (metric.kind === "set" && (type === "Set" || type === "Array")) {
    const given = type === "Set" ? [...(value as Set<unknown>)] : Object.values(value as unknown[]);
    const items = given
      .map((each) => (typeof each === "boolean" ? "" : (textOf(metric, each) ?? "")))
      .filter((item) => item && !item.includes(JOINER));
    const most = metric.values.listed.length || MOST_OPEN_ITEMS;
    const distinct = [...new Set(items)];
    // The order of arrival must not change a lasting report.
    return [
      (metric.lasting ? byCodePoint(distinct) : distinct).slice(0, most),
      items.length === given.length,
    ];
  }
  let single = null;
  if (metric.kind === "number") single = numberOf(metric, value);
  else if (metric.kind === "choice" || metric.kind === "text") single = textOf(metric, value);
  return [single, single !== null];
}

/** The valid value to randomize. What was held is checked again, since an app gets upgraded. */
export function reported(metric: Metric, held: unknown, coins: Coins): Reported {
  const [[value], [fallback]] = [read(metric, held), read(metric, metric.default)];
  if (metric.kind !== "table") return (value ?? fallback ?? anyValue(metric, coins)) as Reported;
  const fieldOf = (table: Valid, name: string): string | null | undefined =>
    new Map(Object.entries((table ?? {}) as Record<string, string | null>)).get(name);
  return metric.fields.map(([name, choices]) => {
    const standIn = anyOf(choices, coins); // drawn even if unused, so that each field has its own
    return fieldOf(value, name) ?? fieldOf(fallback, name) ?? standIn;
  });
}

const anyOf = ({ listed }: Choices, coins: Coins): string => listed[coins.below(listed.length)]!;

function anyValue(metric: Metric, coins: Coins): Reported {
  const { kind, lowest, highest } = metric;
  if (kind === "set") return [];
  if (kind === "number") return lowest + coins.uniform() * (highest - lowest);
  if (kind === "choice") return anyOf(metric.values, coins);
  return Array.from({ length: 16 }, () => coins.below(16).toString(16)).join("");
}

/** By their bytes in NFC. JavaScript's own order is that of UTF-16, which differs. */
const byCodePoint = (items: string[]): string[] =>
  items
    .map((item) => [toHex(utf8(item.normalize())), item] as const)
    .sort(([one], [other]) => (one < other ? -1 : 1))
    .map(([, item]) => item);

function textOf(metric: Metric, value: unknown): string | null {
  if (metric.values.listed.length) return metric.values.find(value);
  const text = normalText(value);
  // A code point takes up to two of a string's units.
  return (
    text &&
    Array.from(text.slice(0, 2 * LONGEST_TEXT))
      .slice(0, LONGEST_TEXT)
      .join("")
  );
}

function numberOf(metric: Metric, value: unknown): number | string | null {
  if (metric.hasNone && value === NO_NUMBER) return NO_NUMBER;
  if ((typeof value !== "number" && typeof value !== "bigint") || Number.isNaN(value)) return null;
  return Math.min(Math.max(Number(value), metric.lowest), metric.highest);
}

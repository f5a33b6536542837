/** How the debug output writes lines, values and times. */

import { type Key, WORDS } from "./words.js";

const LONGEST_QUOTE = 200;

export type Line = [key: Key, ...parts: string[]];

/** Nothing that an app or a server gave can act on a terminal. */
const plain = (text: string): string =>
  text.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

export const textOf = ([key, ...parts]: Line, words = WORDS): string =>
  plain(`hushtally: ${words[key].replace(/\{(\d)\}/g, (_, at: string) => parts[+at]!)}`);

function asJson(_: string, value: unknown): unknown {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError();
  return typeof value === "bigint" ? Number(value) : value;
}

export function quoted(value: unknown): string {
  try {
    const text = plain(JSON.stringify(value, asJson));
    return text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
  } catch {
    return "?";
  }
}

export const timeOf = (seconds: number): string =>
  new Date(Math.floor(seconds) * 1000).toISOString().replace(".000", "");

/** The query may hold a token. */
export const withoutQuery = (url: string): string => url.split("?")[0]!;

/** The forms in which an app may hold its manifest. */

import { isObject } from "./json.js";

/** Text, bytes in UTF-8 or UTF-16, the parsed JSON, or the module that an import of it gives. */
export type ManifestSource = string | object;

export function parsed(given: unknown): unknown {
  const isBytes =
    ArrayBuffer.isView(given) || Object.prototype.toString.call(given) === "[object ArrayBuffer]";
  if (isBytes) return parsed(decoded(given as ArrayBuffer));
  if (isObject(given) && "default" in given) return parsed(given.default);
  if (typeof given !== "string") return given;
  if (given.includes("\0")) throw new TypeError("it is UTF-16, so it must be given as bytes");
  return JSON.parse(given.trim()); // which also removes a byte order mark
}

/** JSON begins with ASCII, so its first bytes tell the encoding even without a byte order mark. */
function decoded(bytes: ArrayBuffer): string {
  const [first, second] = new TextDecoder("latin1").decode(bytes);
  let encoding = "utf-8";
  if (first === "\xfe" || first === "\0") encoding = "utf-16be";
  else if (first === "\xff" || second === "\0") encoding = "utf-16le";
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

/** Stored JSON, with the version of its format. */

import { isObject } from "./json.js";
import { type Files, StorageError } from "./platform.js";

export const FORMAT_VERSION = 2;

/** Empty if the file is missing or damaged. One from a later version throws, and is left alone. */
export function readDocument(files: Files, name: string): Record<string, unknown> {
  const text = files.read(name);
  let content: unknown;
  try {
    content = JSON.parse(text ?? "");
  } catch {
    return {};
  }
  if (!isObject(content) || typeof content.format_version !== "number") return {};
  if (content.format_version > FORMAT_VERSION) {
    throw new StorageError(`${name} is from a later version of this library`);
  }
  return [1, FORMAT_VERSION].includes(content.format_version) ? content : {};
}

export function writeDocument(files: Files, name: string, content: object, durable = false): void {
  const text = JSON.stringify(
    { format_version: FORMAT_VERSION, ...content },
    (_, value: unknown) => (value instanceof Map ? (Object.fromEntries(value) as unknown) : value),
  );
  files.write(name, text, durable);
}

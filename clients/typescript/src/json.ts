/** Checks of JSON from a manifest, a stored file or the collector. A failed one throws TypeError. */

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function check(isValid: boolean, what: string): void {
  if (!isValid) throw new TypeError(`must be ${what}`);
}

/** Reads one key of an object, and puts the key before the message of a failure. */
export function at<Item>(
  parent: Record<string, unknown>,
  key: string,
  read: (item: unknown) => Item,
): Item {
  try {
    return read(parent[key]);
  } catch (cause) {
    const problem = parent[key] === undefined ? "is missing" : (cause as Error).message;
    throw new TypeError(`${key}: ${problem}`, { cause });
  }
}

export function object(value: unknown): Record<string, unknown> {
  check(isObject(value), "an object");
  return value as Record<string, unknown>;
}

export function number(value: unknown): number {
  check(Number.isFinite(value), "a number");
  return value as number;
}

export function whole(value: unknown): number {
  check(Number.isInteger(value), "a whole number");
  return value as number;
}

export function positive(value: unknown): number {
  check(whole(value) >= 1, "at least 1");
  return value as number;
}

export function string(value: unknown): string {
  check(typeof value === "string", "a string");
  return value as string;
}

export function boolean(value: unknown): boolean {
  check(typeof value === "boolean", "true or false");
  return value as boolean;
}

export function listOf<Item>(value: unknown, read: (item: unknown) => Item): Item[] {
  check(Array.isArray(value), "a list");
  return (value as unknown[]).map(read);
}

/** A Map, since a name such as `constructor` would find something in any object. */
export const mapOf = <Item>(value: unknown, read: (item: unknown) => Item): Map<string, Item> =>
  new Map(Object.entries(object(value)).map(([key, item]) => [key, read(item)]));

export const orNull = <Item>(value: unknown, read: (item: unknown) => Item): Item | null =>
  value === null ? null : read(value);

export function pairOf<Item>(value: unknown, read: (item: unknown) => Item): [Item, Item] {
  const items = listOf(value, read);
  check(items.length === 2, "a pair");
  return items as [Item, Item];
}

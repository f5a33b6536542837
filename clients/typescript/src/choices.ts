/** Closed lists, and what an app may give for an entry of one. */

/** The ways to write no and yes, in the order in which a list is searched for them. */
const BOOLEANS = ["no yes", "false true", "off on", "n y", "disabled enabled"];

/** A string in NFC. Null for anything else, and for a string that UTF-8 cannot hold. */
export const normalText = (value: unknown): string | null =>
  typeof value === "string" && !/\p{Surrogate}/u.test(value) ? value.normalize("NFC") : null;

/** The same, but a whole number stands for its decimal text. */
export function asText(value: unknown): string | null {
  const number = typeof value === "bigint" ? Number(value) : value;
  return Number.isSafeInteger(number) ? String(number) : normalText(value);
}

/** Text matches an entry if the two are equal in NFC. */
export class Choices {
  #entries: Map<string | null, string> | undefined;

  constructor(readonly listed: readonly string[]) {}

  /** The matching entry, as the list spells it. */
  find(value: unknown): string | null {
    if (typeof value === "boolean") return this.#noAndYes()?.[+value] ?? null;
    this.#entries ??= new Map(this.listed.map((each) => [each.normalize("NFC"), each]));
    return this.#entries.get(asText(value)) ?? null;
  }

  #noAndYes(): (string | undefined)[] | undefined {
    const entryFor = (word: string): string | undefined =>
      this.listed.find((each) => each.toLowerCase() === word);
    return [...BOOLEANS, ...(this.listed.length === 2 ? ["0 1"] : [])]
      .map((pair) => pair.split(" ").map(entryFor))
      .find((pair) => pair.every(Boolean));
  }
}

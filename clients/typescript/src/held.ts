/** The true values that wait for their report. */

import { FRESH } from "./coins.js";
import { readDocument, writeDocument } from "./documents.js";
import { isObject } from "./json.js";
import type { Metric } from "./manifest.js";
import { type Files, VALUES } from "./platform.js";
import { read, type Valid, type Verb } from "./values.js";

const LARGEST_COUNT = 2 ** 53;

/** One call of the app. A browser stores these, so their form must stay. */
export type Change = [verb: Verb, metric: string, value: Valid, tag?: number];

/** It is replaced, and never changed. */
export interface Entry {
  /** Null if it was bad. */
  readonly value?: unknown;
  /** How many samples the value stands for. Absent if nothing was recorded in this period. */
  readonly seen?: unknown;
  /** A table's fixed fields for the next period. */
  readonly next?: unknown;
  readonly lasting?: unknown;
}

/**
 * What an object records while its flush runs, and which belongs to the next period. Otherwise the
 * collector could choose a value's period, by the time that it takes to answer.
 */
export class Late {
  /** A tag tells its change from others, also once a browser has stored a copy. */
  readonly tags = new Set<number | undefined>();
  /** By metric, the entry without these changes, and the changes by their tags. */
  readonly metrics = new Map<string, { before: Entry; changes: Map<unknown, Change> }>();
}

/** What one object remembers beside the storage. */
export interface Kept {
  /** Lasting values and fixed fields, as the app set them, also before consent. */
  readonly settings: Map<string, Entry>;
  /** The entries that could not be stored. */
  dropped: [string, Entry][];
  late: Late | undefined;
}

/** The entry of each metric that holds something, unsaved changes included. */
export class Held {
  entries: Map<string, Entry>;
  readonly #files: Files;
  readonly #kept: Kept;

  /** A damaged file holds nothing, so its metrics report their defaults. */
  constructor(files: Files, metrics: ReadonlyMap<string, Metric>, kept: Kept) {
    [this.#files, this.#kept] = [files, kept];
    const entries = (this.entries = new Map(kept.dropped));
    const saved = readDocument(files, VALUES).metrics;
    for (const [name, entry] of Object.entries(isObject(saved) ? saved : {})) {
      if (isObject(entry)) entries.set(name, entry);
    }
    for (const change of files.changes()) {
      const [, name, , tag] = change;
      const before = entries.get(name) ?? {};
      if (kept.late?.tags.has(tag)) {
        const late = kept.late.metrics.get(name) ?? { before, changes: new Map<unknown, Change>() };
        late.changes.set(tag, change);
        kept.late.metrics.set(name, late);
      }
      entries.set(name, changed(before, change, metrics.get(name)));
    }
    for (const [name, entry] of kept.settings) if (!entries.has(name)) entries.set(name, entry);
  }

  save(durable = false): void {
    writeDocument(this.#files, VALUES, { metrics: this.entries }, durable);
    this.#files.clearChanges();
    this.#kept.dropped = [];
  }

  /** Stores these values, or else none: their size must not decide whether a report leaves. */
  saveOrDrop(): void {
    try {
      this.save(true);
    } catch {
      this.#files.remove(VALUES);
      this.#files.clearChanges();
      this.#kept.dropped = [...this.entries];
    }
  }

  /** What the metric's next report describes. */
  ofPeriod({ name }: Metric): Entry {
    return this.#kept.late?.metrics.get(name)?.before ?? this.entries.get(name) ?? {};
  }

  wasRecorded(metric: Metric): boolean {
    return "seen" in this.ofPeriod(metric);
  }

  beginPeriod(metric: Metric): void {
    let entry = withoutEvents(this.ofPeriod(metric), metric);
    const late = this.#kept.late?.metrics.get(metric.name);
    if (late) {
      late.before = entry ?? {};
      for (const change of late.changes.values()) entry = changed(entry ?? {}, change, metric);
    }
    if (entry) this.entries.set(metric.name, entry);
    else this.entries.delete(metric.name);
  }
}

/** A browser may find the change of a metric that only another version of the app knows. */
export function changed(earlier: Entry, [verb, , given]: Change, metric?: Metric): Entry {
  if (verb === "sample" && !metric?.lasting && !metric?.fixed.length) {
    const seen = 1 + (Number.isSafeInteger(earlier.seen) ? Math.max(earlier.seen as number, 0) : 0);
    return { ...earlier, value: FRESH.below(seen) ? earlier.value : given, seen };
  }
  let value: unknown = given;
  if (verb === "add" && metric) {
    [value] = read(metric, [read(metric, earlier.value)[0] ?? [], given].flat());
  } else if (verb === "count") {
    const total = (typeof earlier.value === "number" ? earlier.value : 0) + (given as number);
    value = Math.min(Math.max(total, -LARGEST_COUNT), LARGEST_COUNT);
  } else if (isObject(given) && isObject(earlier.value)) {
    value = { ...earlier.value, ...given };
  }
  // The period keeps these, or a crash before an upgrade would be blamed on the new version.
  const kept = fixedIn(metric, earlier.value);
  return {
    value: kept ? { ...(value as object | null), ...kept } : value,
    seen: 1,
    next: fixedIn(metric, earlier.next, given),
    lasting: metric?.lasting || earlier.lasting,
  };
}

/** What a new period starts from: a table's fixed fields, with their latest values. */
export function withoutEvents(entry: Entry, metric: Metric): Entry | undefined {
  const value = fixedIn(metric, entry.value, entry.next);
  return value && { value };
}

/** The fixed fields of these tables, of which the last wins. Undefined if there are none. */
function fixedIn(metric: Metric | undefined, ...tables: unknown[]): object | undefined {
  const fields = tables
    .filter(isObject)
    .flatMap((table) => Object.entries(table))
    .filter(([name]) => metric?.fixed.includes(name));
  return fields.length ? Object.fromEntries(fields) : undefined;
}

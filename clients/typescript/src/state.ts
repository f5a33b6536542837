/** What a device must never forget: its secret, used windows, segments and unsent batches. */

import { randomBytes } from "#crypto";
import { fromHex, isHex, toHex } from "./bytes.js";
import { readDocument, writeDocument } from "./documents.js";
import * as json from "./json.js";
import type { Metric } from "./manifest.js";
import { type Files, SECRET, STATE, StorageError } from "./platform.js";
import type { Route } from "./route.js";
import type { Log } from "./types.js";

const SECRET_BYTES = 32;
const MOST_SPANS = 32;
// The clock may have been set back since the lost reports. With no limit, damage under a clock
// that is years ahead would silence the device for years.
const DOUBTED_SECONDS = 30 * 86_400;

/** A batch or a relay's post that has been counted. */
export interface Batch extends Route {
  /** The bytes that every attempt sends, in hex. An unsealed post has a random name here. */
  body: string;
  /** A post's randomized answers, until they are encrypted. */
  unsealed?: unknown;
  fingerprints: Map<string, number>;
  expires: number;
}

type Span = readonly [first: number, last: number];

/** Load, change and save it under the lock. */
export class State {
  /** By metric, spans of report times. */
  used = new Map<string, readonly Span[]>();
  /** By metric, the segment that its next report carries, and the one in force. */
  segments = new Map<string, readonly [period: string, current: string]>();
  /** The metrics whose period has begun. */
  periods = new Set<string>();
  /** Until then, a shared batch would show an earlier answer. */
  apartUntil = 0;
  /** When damage was found. */
  lostAt: number | null = null;
  queue: Batch[] = [];
  ended = new Map<string, number[]>();
  askedAt: number | null = null;
  /** Whether `ended` answers the last question. */
  isAnswered = false;
  failures = 0;
  failedAt = 0;
  retryAt = 0;
  readonly #files: Files;

  private constructor(
    files: Files,
    readonly secret = randomBytes(SECRET_BYTES),
  ) {
    this.#files = files;
  }

  /** Stores a new device, or one that was carried over. */
  static create(files: Files, carryOver: (state: State) => void): void {
    const state = new State(files);
    carryOver(state);
    // The secret goes first: a crash in between then looks like lost counts, which is safe.
    state.#saveSecret();
    state.save();
  }

  /**
   * Mends damage, after which the present window counts as full. That has to wait while the clock
   * is before every metric's start, and so cannot be right.
   */
  static load(files: Files, now: number, metrics: Metric[], log: Log): State {
    const [saved, text] = [readDocument(files, STATE), files.read(SECRET)?.trim()];
    const secret = isHex(text) && text.length === 2 * SECRET_BYTES ? fromHex(text) : undefined;
    let state = new State(files, secret);
    let isWhole = !!secret;
    const isFormat1 = saved.format_version === 1;
    try {
      state.#fill(isFormat1 ? fromFormat1(saved, metrics) : saved);
    } catch {
      [state, isWhole] = [new State(files, secret), false];
    }
    if (isWhole) {
      if (isFormat1) state.save(); // so that an earlier library, which knows no bounds, keeps off
      return state;
    }
    if (metrics.every(({ start }) => now < start))
      throw new StorageError("the state is damaged, and the clock is not set");
    log("the state was damaged; reports wait for the next window", "info");
    state.lostAt ??= Math.floor(now);
    state.save();
    if (!secret) state.#saveSecret();
    return state;
  }

  save(): void {
    const { used, segments, queue, ended, failures } = this;
    // Each kind has a key of its own, so that no library sends it the way of another.
    const under = (key: string): Batch[] => queue.filter((each) => keyOf(each) === key);
    const unlessEmpty = (key: string): Batch[] | undefined =>
      under(key).length ? under(key) : undefined;
    const saved = {
      used,
      segments,
      periods: [...this.periods].sort(),
      apart_until: this.apartUntil,
      lost_at: this.lostAt,
      queue: under("queue"),
      posts: unlessEmpty("posts"),
      unsealed: unlessEmpty("unsealed"),
      ended,
      asked_at: this.askedAt,
      is_answered: this.isAnswered,
      failures,
      failed_at: this.failedAt,
      retry_at: this.retryAt,
    };
    writeDocument(this.#files, STATE, saved, true);
  }

  /** A `save` that throws may still have replaced the file. */
  isStoredWith(batch: Batch): boolean {
    return !!this.#files.read(STATE)?.includes(batch.body);
  }

  /** Returns whether anything changed. */
  setSegment(name: string, segment: string): boolean {
    const [period = segment, current] = this.segments.get(name) ?? [];
    // The period keeps its segment, or "1.4" after an upgrade would mean "crashed".
    this.segments.set(name, [period, segment]);
    return current !== segment;
  }

  /** What the next report carries. Null if the server would take nothing. */
  sentSegment({ name, segments, otherSegment, lasting }: Metric): string | null {
    if (!segments.listed.length) return "";
    return segments.find(this.segments.get(name)?.[+lasting]) ?? otherSegment;
  }

  beginPeriod(name: string): void {
    this.periods.add(name);
    const current = this.segments.get(name)?.[1];
    if (current !== undefined) this.segments.set(name, [current, current]);
  }

  isEnded(name: string, fingerprint: number): boolean {
    return !!this.ended.get(name)?.includes(fingerprint);
  }

  /** By overlap, in case an earlier manifest laid its windows differently. */
  hasUsed(metric: Metric, window: number): boolean {
    const spans = [...(this.used.get(metric.name) ?? [])];
    if (this.lostAt !== null) spans.push([this.lostAt - DOUBTED_SECONDS, this.lostAt]);
    return spans.some(([first, last]) => first < window + metric.window && window <= last);
  }

  /**
   * Counts a report. To stay small, it joins the closest spans, and their gap counts as full.
   * One cut-off would not do: a clock that ran ahead would move it into the future.
   */
  use(name: string, window: number): void {
    const spans: Span[] = [...(this.used.get(name) ?? []), [window, window]];
    spans.sort((one, other) => one[0] - other[0] || one[1] - other[1]);
    while (spans.length > MOST_SPANS) {
      // The gap after the present window holds the windows to come.
      const gaps = spans
        .slice(0, -1)
        .map(([, last], at) => (last === window ? Infinity : spans[at + 1]![0] - last));
      const at = gaps.indexOf(Math.min(...gaps));
      const [one, next] = spans.slice(at) as [Span, Span];
      spans.splice(at, 2, [one[0], Math.max(one[1], next[1])]);
    }
    this.used.set(name, spans);
  }

  #saveSecret(): void {
    this.#files.write(SECRET, toHex(this.secret), true);
  }

  #fill(saved: Record<string, unknown>): void {
    this.used = json.mapOf(saved.used, (spans) =>
      json.listOf(spans, (span) => json.pairOf(span, json.whole)),
    );
    this.segments = json.mapOf(saved.segments, (pair) => json.pairOf(pair, json.string));
    this.periods = new Set(json.listOf(saved.periods, json.string));
    this.apartUntil = json.whole(saved.apart_until);
    const { queue, posts = [], unsealed = [] } = saved;
    this.queue = [
      ...json.listOf(queue, batchOf),
      ...json.listOf(posts, postOf),
      ...json.listOf(unsealed, (each) => ({
        ...postOf(each),
        unsealed: json.listOf(json.object(each).unsealed, json.object),
      })),
    ];
    this.ended = json.mapOf(saved.ended, (listed) => json.listOf(listed, json.whole));
    this.lostAt = json.orNull(saved.lost_at, json.whole);
    this.askedAt = json.orNull(saved.asked_at, json.whole);
    this.isAnswered = json.boolean(saved.is_answered);
    this.failures = json.whole(saved.failures);
    this.failedAt = json.number(saved.failed_at);
    this.retryAt = json.number(saved.retry_at);
  }
}

const keyOf = ({ url, unsealed }: Batch): string =>
  unsealed ? "unsealed" : url === undefined ? "queue" : "posts";

function batchOf(saved: unknown): Batch {
  const { body, fingerprints, expires } = json.object(saved);
  return {
    body: json.string(isHex(body) && body),
    fingerprints: json.mapOf(fingerprints, json.whole),
    expires: json.whole(expires),
  };
}

function postOf(saved: unknown): Batch {
  const { url, public_key } = json.object(saved);
  return { url: json.string(url), public_key: json.string(public_key), ...batchOf(saved) };
}

/** Format 1 has no periods. A metric counts as begun unless it is known to be new. */
function fromFormat1(saved: Record<string, unknown>, metrics: Metric[]): Record<string, unknown> {
  const used = Object.keys(json.object(saved.used));
  const periods = metrics
    .filter(
      ({ name, optional, lasting }) =>
        !lasting && (used.includes(name) || optional || !used.length),
    )
    .map(({ name }) => name);
  return { ...saved, periods, apart_until: 0 };
}

/** Decides what is sent and when. Each method is one step under the lock, with no network work. */

import { randomBytes } from "#crypto";
import { toHex } from "./bytes.js";
import { FRESH } from "./coins.js";
import type { Device, Snapshot } from "./device.js";
import type { Metric } from "./manifest.js";
import { beginPeriod, isChosen, liveIn, turnPeriod } from "./periods.js";
import { randomize } from "./randomizers.js";
import { isSameRoute, type Relay } from "./route.js";
import type { Batch } from "./state.js";
import type { Options } from "./types.js";
import { batchBytes, type Report, reportBytes } from "./wire.js";

const FULL_BATCH_BYTES = 16 << 10;
const LONGEST_BACKOFF = 3600;
const LONGEST_RETRY_AFTER = 86_400;

/** Makes at most one report for each metric and window, and counts it before it can leave. */
export class Outbox {
  readonly #device: Device;
  readonly #metrics: Metric[];
  readonly #shortest: Metric;
  readonly #options: Options;
  readonly #relay: Relay | undefined;
  readonly #beganAt: number;

  constructor(device: Device, options: Options, relay: Relay | undefined) {
    this.#relay = relay;
    this.#device = device;
    this.#options = options;
    this.#beganAt = device.clock();
    this.#metrics = [...device.metrics.values()];
    this.#shortest = this.#metrics.reduce((best, each) =>
      each.window < best.window ? each : best,
    );
  }

  /** Whether to use the network now. The attempt counts as failed until it succeeds. */
  begin(): Promise<boolean> {
    return this.#step((snapshot) => {
      const { now, state, log } = snapshot;
      for (const metric of this.#metrics) {
        if (state.sentSegment(metric) === null)
          log(`${metric.name} is not sent, because it lacks a listed segment`, "warning");
      }
      this.#tidy(snapshot);
      if (this.#options.backOff !== false && state.failedAt <= now && now < state.retryAt)
        return false;
      if (!this.#shouldAsk(snapshot) && !this.#hasWork(snapshot)) return false;
      // An app that exits in mid-attempt records no failure, and must still back off.
      this.#backOff(snapshot, 0);
      state.failures++;
      state.save();
      return true;
    });
  }

  /** Whether to ask which metrics have ended. */
  shouldAsk(): Promise<boolean> {
    return this.#step((snapshot) => this.#shouldAsk(snapshot));
  }

  /** Uses up this window's question. False if another process has asked it already. */
  claimQuestion(): Promise<boolean> {
    return this.#step((snapshot) => {
      if (!this.#shouldAsk(snapshot)) return false;
      const { now, state } = snapshot;
      state.askedAt = Math.floor(now);
      state.isAnswered = false;
      state.save();
      return true;
    });
  }

  noteEnded(ended: Map<string, number[]>): Promise<void> {
    return this.#step((snapshot) => {
      const { now, state } = snapshot;
      const before = state.ended;
      state.isAnswered = true;
      state.ended = new Map();
      for (const metric of this.#metrics) {
        const { name, fingerprint } = metric;
        if (ended.get(name)?.includes(fingerprint)) state.ended.set(name, [fingerprint]);
        else if (before.has(name) && !metric.lasting) {
          // It comes back with a new period, and so is missing from this window's batch.
          state.apartUntil = Math.max(state.apartUntil, metric.windowAt(now) + metric.window);
        }
      }
      state.save();
      this.#tidy(snapshot);
    });
  }

  hasWork(): Promise<boolean> {
    return this.#step((snapshot) => this.#hasWork(snapshot));
  }

  /**
   * A batch to retry, or else a new one. Call it only once connected.
   *
   * Encryption is asynchronous, and the lock is not. So a post is counted and stored unsealed, and
   * the first sealed form that any process stores is the only one that ever leaves.
   */
  async nextBatch(): Promise<Batch | undefined> {
    let batch = await this.#countedBatch();
    while (batch?.unsealed) {
      const [{ body }, sealed] = [batch, await this.#relay!.sealed(batch)];
      batch = await this.#step((snapshot) => {
        const { state } = snapshot;
        state.queue = state.queue.flatMap((each) => (each.body === body ? (sealed ?? []) : each));
        state.save();
        return this.#queued(snapshot);
      });
    }
    return batch;
  }

  #countedBatch(): Promise<Batch | undefined> {
    return this.#step((snapshot) => {
      const { state, held } = snapshot;
      const queued = this.#queued(snapshot);
      if (queued) return queued;
      this.#tidy(snapshot); // another process may have changed the files
      const before = new Map(held.entries);
      const batch = this.#newBatch(snapshot);
      if (!batch) return undefined;
      // The values go first: a crash in between loses a value, but never reports it twice.
      held.saveOrDrop();
      state.queue.push(batch);
      try {
        state.save();
      } catch (error) {
        if (!state.isStoredWith(batch)) {
          held.entries = before;
          held.save();
        }
        throw error;
      }
      return batch;
    });
  }

  /** Resolves to false if another process has removed the batch already. */
  remove(batch: Batch): Promise<boolean> {
    return this.#step(({ state }) => {
      const queued = state.queue.length;
      state.queue = state.queue.filter(({ body }) => body !== batch.body);
      state.failures = state.retryAt = 0;
      state.save();
      return state.queue.length < queued;
    });
  }

  succeed(): Promise<void> {
    return this.#step(({ state }) => {
      if (!state.failures) return;
      state.failures = state.retryAt = 0;
      state.save();
    });
  }

  fail(retryAfter: number): Promise<void> {
    return this.#step((snapshot) => {
      snapshot.state.failures = Math.max(snapshot.state.failures, 1);
      this.#backOff(snapshot, retryAfter);
      snapshot.state.save();
    });
  }

  #step<Result>(work: (snapshot: Snapshot) => Result): Promise<Result> {
    return this.#device.withSnapshot("flush", work);
  }

  /** Drops the batches and the events that will never be sent, and begins periods. */
  #tidy(snapshot: Snapshot): void {
    const { now, state, held } = snapshot;
    const valuesAsText = (): string => JSON.stringify([...held.entries]);
    const stateAsText = (): string =>
      JSON.stringify([
        state.queue.length,
        [...state.segments],
        [...state.periods],
        [...state.used],
      ]);
    const [valuesBefore, stateBefore] = [valuesAsText(), stateAsText()];
    state.queue = state.queue.filter(
      ({ expires, fingerprints }) =>
        now < expires && ![...fingerprints].every((each) => state.isEnded(...each)),
    );
    const { metrics } = this.#device;
    // Another version of the app may share the storage, and still need its lasting values.
    for (const [name, { lasting }] of held.entries) {
      if (!metrics.has(name) && !lasting) held.entries.delete(name);
    }
    const live = liveIn(snapshot).filter((each) => !each.lasting);
    for (const metric of this.#metrics.filter((each) => !each.lasting)) {
      if (!live.includes(metric)) beginPeriod(metric, snapshot);
      else if (this.#isInTime(metric, now)) turnPeriod(metric, snapshot);
    }
    for (const name of state.periods) {
      if (!live.some((each) => each.name === name)) state.periods.delete(name);
    }
    if (valuesAsText() !== valuesBefore) held.saveOrDrop();
    if (stateAsText() !== stateBefore) state.save();
  }

  /**
   * A flush acts only in the window in which it began. Or the collector could stall it into the
   * next one, and get a report of an empty period.
   */
  #isInTime(metric: Metric, now: number): boolean {
    return metric.windowAt(now) === metric.windowAt(this.#beganAt);
  }

  /** The metrics that owe this window a report, unless the server has ended them. */
  #due(snapshot: Snapshot): Metric[] {
    const { now, state, held } = snapshot;
    return liveIn(snapshot).filter(
      (metric) =>
        (metric.lasting || state.periods.has(metric.name)) &&
        this.#isInTime(metric, now) &&
        !state.hasUsed(metric, metric.windowAt(now)) &&
        isChosen(metric, now, state.secret) &&
        state.sentSegment(metric) !== null &&
        (!metric.optional || held.wasRecorded(metric)),
    );
  }

  #sendable(snapshot: Snapshot): Metric[] {
    return this.#due(snapshot).filter(
      (each) => !snapshot.state.isEnded(each.name, each.fingerprint),
    );
  }

  #queued({ state, isRouteAllowed }: Snapshot): Batch | undefined {
    return state.queue.find((each) => isRouteAllowed && isSameRoute(each, this.#relay?.pinned));
  }

  #hasWork(snapshot: Snapshot): boolean {
    return !!this.#queued(snapshot) || this.#sendable(snapshot).length > 0;
  }

  #shouldAsk(snapshot: Snapshot): boolean {
    const [{ askedAt }, shortest] = [snapshot.state, this.#shortest];
    const hasAsked =
      askedAt !== null && shortest.windowAt(askedAt) === shortest.windowAt(snapshot.now);
    const mayComeBack = liveIn(snapshot).some((each) =>
      snapshot.state.isEnded(each.name, each.fingerprint),
    );
    return !hasAsked && (mayComeBack || this.#due(snapshot).length > 0);
  }

  #newBatch(snapshot: Snapshot): Batch | undefined {
    const { now, state, held } = snapshot;
    const [reports, fingerprints] = [[] as Report[], new Map<string, number>()];
    const relay = this.#relay;
    let [expires, bytes] = [0, 0];
    // An old answer may be this device's alone, and the gaps in a batch would then mark it.
    const allGoAlone =
      !!this.#options.separateMetrics ||
      (state.ended.size > 0 && !state.isAnswered) ||
      now < state.apartUntil;
    for (const metric of this.#sendable(snapshot)) {
      // Remembered noise is an identifier, and would link the other reports over time.
      const goesAlone = !relay && (allGoAlone || metric.isLinkable);
      if (goesAlone && reports.length) continue;
      const { name, fingerprint } = metric;
      const [time, segment] = [metric.windowAt(now), state.sentSegment(metric) ?? ""];
      const payload = randomize(metric, held.ofPeriod(metric).value, state.secret);
      const report = { metric: name, fingerprint, time, segment, ...payload };
      reports.push(report);
      state.use(name, time);
      if (!metric.lasting) beginPeriod(metric, snapshot);
      fingerprints.set(name, fingerprint);
      expires = Math.max(expires, time + metric.window + metric.lateness);
      if (!relay) bytes += reportBytes(report).length;
      if (goesAlone || bytes >= FULL_BATCH_BYTES) break;
    }
    if (!reports.length) return undefined;
    const id = randomBytes(16);
    if (relay) return { ...relay.postOf(reports), body: toHex(id), fingerprints, expires };
    return { body: toHex(batchBytes(reports.map(reportBytes), id)), fingerprints, expires };
  }

  #backOff({ now, state }: Snapshot, retryAfter: number): void {
    const longest = Math.min(2 ** (state.failures - 1), LONGEST_BACKOFF, this.#shortest.window);
    const wait = state.failures > 0 ? (longest * (1 + FRESH.uniform())) / 2 : 0;
    state.failedAt = now;
    state.retryAt = now + wait + Math.min(retryAfter, LONGEST_RETRY_AFTER);
  }
}

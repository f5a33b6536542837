/** A device's consent and its storage, behind one lock. */

import { FRESH } from "./coins.js";
import { agreementTo, allowedBy, allowsRoute, covers } from "./consent.js";
import { type Change, changed, Held, type Kept, Late, withoutEvents } from "./held.js";
import * as json from "./json.js";
import type { Manifest, Metric } from "./manifest.js";
import {
  CONSENT,
  type Files,
  NotEnabledError,
  type Platform,
  REFUSAL,
  SECRET,
  STATE,
  type Store,
  VALUES,
  type Waiter,
} from "./platform.js";
import { State } from "./state.js";
import type { Consent, Log } from "./types.js";

/** All that is stored, at one moment under the lock. */
export interface Snapshot {
  now: number;
  state: State;
  held: Held;
  /** The metrics that the consent covers. */
  allowed: Metric[];
  /** Whether it covers the manifest's relay, or the lack of one. */
  isRouteAllowed: boolean;
  /** Keeps a message until the lock is released. */
  log: Log;
}

/** An object, so that setting the same segment again can be told from the one that was saved. */
interface Segment {
  text: string;
  isSaved: boolean;
}

const isNew = (files: Files): boolean => (files.read(SECRET) ?? files.read(STATE)) === undefined;

/** A method that rejects has sent nothing. */
export class Device {
  /** As this object set them, also before consent. */
  readonly #segments = new Map<string, Segment>();
  readonly #kept: Kept = { settings: new Map(), dropped: [], late: undefined };
  readonly metrics: Manifest["metrics"];
  readonly #manifest: Manifest;
  readonly #store: Store;
  readonly #isOff: () => boolean;
  readonly #carryOver: Platform["carryOver"];
  readonly clock: () => number;
  #enables = 0;
  /** Set until the consent has gone from the storage. */
  #withdrawal: "begun" | "failed" | undefined;

  constructor(
    manifest: Manifest,
    platform: Platform,
    clock: () => number,
    readonly log: Log,
  ) {
    this.#manifest = manifest;
    this.metrics = manifest.metrics;
    this.#store = platform.store;
    this.#isOff = platform.isOff;
    this.#carryOver = platform.carryOver;
    this.clock = () => json.number(clock());
  }

  get isWithdrawalPending(): boolean {
    return !!this.#withdrawal;
  }

  async isEnabled(): Promise<boolean> {
    return this.#mayTrack() && this.#store.look((read) => read(CONSENT) !== undefined);
  }

  async consent(): Promise<Consent> {
    if (!this.#mayTrack()) return "declined";
    const [agreement, trace] = await this.#store.look((read) => [
      read(CONSENT),
      read(REFUSAL) ?? read(SECRET),
    ]);
    if (agreement === undefined) return trace === undefined ? "unasked" : "declined";
    if (!this.#isUnbound(agreement))
      return covers(agreement, this.#manifest) ? "given" : "outdated";
    await this.#withConsent("recording", () => undefined).catch(() => undefined); // which binds it
    return "given";
  }

  async enable(): Promise<void> {
    if (this.#isOff()) return;
    this.#enables++;
    const wasWithdrawn = this.isWithdrawalPending;
    this.#withdrawal = undefined;
    await this.#locked("enable", (files, log) => {
      if (wasWithdrawn || files.read(CONSENT) === undefined) {
        if (isNew(files))
          State.create(files, (state) =>
            this.#carryOver?.(state, [...this.metrics.keys()], this.clock()),
          );
        else this.#forget(files, log); // a `disable` may have been cut short
        this.#dropKept();
      }
      this.#agree(files, log);
      files.remove(REFUSAL);
      this.#stateWithSegments(files, this.clock(), log);
      if (this.#kept.settings.size) this.#held(files).save();
    });
  }

  async disable(): Promise<void> {
    this.#withdrawal = "begun";
    this.#dropKept();
    const enables = this.#enables;
    const wasUsed = await this.#store.withdraw(!this.#isOff()).catch((error: unknown) => {
      if (error instanceof NotEnabledError) return false;
      this.#withdrawal = "failed";
      throw error;
    });
    this.#withdrawal = undefined;
    if (!wasUsed) return;
    await this.#locked("disable", (files, log) => {
      if (enables !== this.#enables) return; // a later `enable` has forgotten what it had to
      // Again, since a process that held the lock may have been storing its bounds.
      files.remove(CONSENT);
      if (!isNew(files)) this.#forget(files, log);
    });
  }

  /** If it cannot be saved now, the next `withSnapshot` saves it. */
  async setSegment(name: string, text: string): Promise<void> {
    this.#segments.set(name, { text, isSaved: false });
    await this.withSnapshot("recording", () => undefined);
  }

  /** It must never save a segment, or the segment would show that something was recorded. */
  async record(change: Change, onFailure: (error: unknown) => void): Promise<void> {
    const { settings, late } = this.#kept;
    const metric = this.metrics.get(change[1])!;
    if (metric.lasting || metric.fixed.length) {
      // Or an app whose user agrees later would report the default, and then show a change.
      const entry = changed(settings.get(metric.name) ?? {}, change, metric);
      const setting = metric.lasting ? entry : withoutEvents(entry, metric);
      if (setting) settings.set(metric.name, setting);
    }
    if (!this.#mayTrack()) return;
    if (!metric.lasting) late?.tags.add((change[3] = FRESH.uniform()));
    await this.#store.record(change, () => {
      this.#withConsent("recording", (files) => {
        if (files.changes().length) this.#held(files).save();
      }).catch(onFailure);
    });
  }

  /** What this object records until `flush` ends belongs to the next period. */
  async flushing(flush: () => Promise<void>): Promise<void> {
    this.#kept.late = new Late();
    try {
      await flush();
    } finally {
      this.#kept.late = undefined;
    }
  }

  /** Rejects with NotEnabledError unless the person agrees at this moment. */
  async withSnapshot<Result>(
    waiter: Waiter,
    work: (snapshot: Snapshot) => Result,
  ): Promise<Result> {
    let segments: Segment[] = [];
    const result = await this.#withConsent(waiter, (files, log) => {
      const now = this.clock();
      const state = this.#stateWithSegments(files, now, log);
      segments = [...this.#segments.values()];
      const agreement = files.read(CONSENT) ?? "";
      const allowed = allowedBy(agreement, this.#manifest);
      const isRouteAllowed = allowsRoute(agreement, this.#manifest);
      return work({ now, state, held: this.#held(files), allowed, isRouteAllowed, log });
    });
    for (const segment of segments) segment.isSaved = true;
    return result;
  }

  #mayTrack(): boolean {
    if (this.#withdrawal === "failed") this.disable().catch(() => undefined);
    return !this.#withdrawal && !this.#isOff();
  }

  async #withConsent<Result>(
    waiter: Waiter,
    work: (files: Files, log: Log) => Result,
  ): Promise<Result> {
    if (!this.#mayTrack()) throw new NotEnabledError();
    return this.#locked(waiter, (files, log) => {
      if (this.#withdrawal || files.read(CONSENT) === undefined) throw new NotEnabledError();
      if (this.#isUnbound(files.read(CONSENT))) this.#agree(files, log);
      return work(files, log);
    }).catch((error: unknown) => {
      if (error instanceof NotEnabledError) this.#kept.dropped = [];
      throw error;
    });
  }

  /** A library that stored no bounds asked only about direct reports. */
  #isUnbound(agreement: string | undefined): boolean {
    return agreement === "" && !this.#manifest.relay;
  }

  #agree(files: Files, log: Log): void {
    this.#storedState(files, this.clock(), log); // which fails in a later library's storage
    const agreement = agreementTo(this.#manifest);
    if (files.read(CONSENT) !== agreement) files.write(CONSENT, agreement, true);
  }

  #held(files: Files): Held {
    return new Held(files, this.metrics, this.#kept);
  }

  /** No event outlasts the consent. */
  #dropKept(): void {
    this.#kept.dropped = [];
    this.#kept.late?.metrics.clear();
  }

  /** The app's `log` may call this library, so it never runs under the lock. */
  async #locked<Result>(waiter: Waiter, work: (files: Files, log: Log) => Result): Promise<Result> {
    const messages: Parameters<Log>[] = [];
    try {
      return await this.#store.locked(waiter, (files) =>
        work(files, (...message) => messages.push(message)),
      );
    } finally {
      for (const message of messages) this.log(...message);
    }
  }

  #forget(files: Files, log: Log): void {
    files.remove(VALUES);
    files.clearChanges();
    const state = this.#storedState(files, this.clock(), log);
    if (state.queue.length || state.segments.size || state.periods.size) {
      state.queue = [];
      state.segments.clear();
      state.periods.clear();
      state.save();
    }
  }

  #stateWithSegments(files: Files, now: number, log: Log): State {
    const state = this.#storedState(files, now, log);
    const changes = [...this.#segments]
      .filter(([name, { isSaved }]) => !isSaved || !state.segments.has(name))
      .map(([name, { text }]) => state.setSegment(name, text));
    if (changes.includes(true)) state.save();
    return state;
  }

  #storedState(files: Files, now: number, log: Log): State {
    return State.load(files, now, [...this.metrics.values()], log);
  }
}

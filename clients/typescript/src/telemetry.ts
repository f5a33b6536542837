/** The calls that an app makes. */

import { type Address, addressOf } from "./address.js";
import { Attempt } from "./attempt.js";
import { noticeOf } from "./consent.js";
import type { Debug } from "./debug/events.js";
import { deliver } from "./delivery.js";
import { Device } from "./device.js";
import { asText } from "./choices.js";
import { isObject } from "./json.js";
import type { ManifestSource } from "./manifest-source.js";
import { JOINER, type Kind, type Metric, readManifest, type ReadRelayed } from "./manifest.js";
import { inMemory } from "./memory.js";
import { Outbox } from "./outbox.js";
import { NotEnabledError, type Platform, StorageError } from "./platform.js";
import type { Relay } from "./route.js";
import type { Consent, Log, Options, Pending, Value } from "./types.js";
import { isCountable, readGiven, type Valid, type Verb } from "./values.js";

const DEFAULT_MAX_WAIT = 0.8; // seconds; with the rest of an exit, this stays under one

const WANTED: Record<Kind, string> = {
  choice: "one of its listed strings",
  text: "a string",
  number: "a number",
  table: "an object that maps its fields to their listed strings",
  set: `items that are strings, hold no ${JOINER}, and are listed if it has a list`,
};

/** A collector's, and undefined beside a relayed manifest. */
export type Url = string | URL | undefined;

/** The URL, the folder or the app's name, and the options, from what follows the manifest. */
export function argumentsOf<Given extends Options>(
  given: unknown[],
): [url: Url, place: string, options: Partial<Given>] {
  const lacksUrl = isObject(given[0]) && !("href" in given[0]);
  const [url, first, second] = (lacksUrl ? [undefined, ...given] : given) as [
    Url,
    string | Given,
    Given?,
  ];
  const isFolder = typeof first === "string";
  const options = { ...(isFolder ? second : first) } as Partial<Given>;
  const place = isFolder ? options.app === undefined && first : options.app;
  if (!place || typeof place !== "string" || (!isFolder && second)) {
    throw new TypeError('give either { app: "NAME" } with the other options, or a folder');
  }
  return [url, place, options];
}

/**
 * Nothing is stored or sent before `enable`. No method throws or rejects, unless `strict` is set.
 * Calls take effect in the order in which they are made, so none needs to be awaited.
 */
export abstract class SharedTelemetry {
  /** The text with which to ask for consent: the questions, and what their answers can reveal. */
  readonly notice: string;
  readonly #address: Address | undefined;
  readonly #relay: Relay | undefined;
  readonly #device: Device;
  readonly #newNetwork: Platform["newNetwork"];
  readonly #options: Options;
  readonly #maxWait: number;
  readonly #debug: Debug | undefined;
  #explained: Promise<unknown> | undefined; // the latest flush, with the check of the server
  #attempt: Attempt | undefined;
  #isQuiet = false; // about failing storage, until the next flush

  protected static readonly readRelayed?: ReadRelayed;

  protected constructor(manifest: ManifestSource, url: Url, platform: Platform, options: Options) {
    const clock = options.clock ?? (() => Date.now() / 1000);
    const checked = readManifest(manifest, new.target.readRelayed);
    const relay = (this.#relay = checked.relay);
    if (relay && url !== undefined)
      throw new TypeError("a relayed manifest holds its URL, so give none");
    this.#address = platform.newNetwork && (relay?.address ?? addressOf(url ?? ""));
    this.notice = relay?.notice ?? noticeOf(checked);
    this.#device = new Device(checked, platform, clock, this.#log);
    this.#newNetwork = platform.newNetwork;
    this.#options = { ...options };
    this.#maxWait = options.maxWait ?? DEFAULT_MAX_WAIT;
    this.#debug = platform.debug?.({ device: this.#device, address: this.#address!, relay });
    if (!platform.problem) return;
    const [problem, level] = platform.problem;
    if (options.strict && level === "warning") throw new TypeError(problem);
    this.#log(`nothing is stored or sent: ${problem}`, level);
  }

  /**
   * A client for an app's unit tests, whose values `recorded` gives. It has consent, is strict,
   * and uses no storage, network or environment. `sample` keeps the latest value.
   */
  static forTests<Client extends SharedTelemetry>(
    this: { prototype: Client },
    manifest: ManifestSource,
    options?: Pick<Options, "strict" | "log">,
  ): Client {
    const given = [manifest, undefined, inMemory(), { strict: true, ...options }];
    // This skips the subclass's constructor, which would choose a real storage.
    const client = Reflect.construct(SharedTelemetry, given, this as never) as Client;
    void client.enable();
    return client;
  }

  /** Whether the person has agreed, and the system does not refuse tracking. */
  isEnabled(): Promise<boolean> {
    return this.#device.isEnabled().catch(() => false);
  }

  /** Ask if it is "unasked" or "outdated". It is "declined" wherever nothing can be stored. */
  consent(): Promise<Consent> {
    return this.#device.consent().catch(() => "declined");
  }

  /** Remembers that the person has agreed to `notice`. Resolves to `isEnabled()`. */
  async enable(): Promise<boolean> {
    await this.#device.enable().catch(this.#noteOrThrow);
    return this.isEnabled();
  }

  /**
   * Forgets the consent, the values and the queue, and remembers the refusal. The secret and the
   * counts stay.
   *
   * Resolves to false if the consent could not be removed from the storage. This object then sends
   * nothing and keeps trying, but a later run would send again.
   */
  async disable(): Promise<boolean> {
    await this.#device.disable().catch(this.#noteOrThrow);
    return !this.#device.isWithdrawalPending;
  }

  /**
   * Sets what the metric's reports say in the clear, from its next period on. The first segment
   * that is ever set applies at once. It may be set before `enable`.
   */
  segment(metric: string, segment: string | number | bigint): void {
    void this.#debug?.("segment", metric, segment);
    const [known, text] = [this.#metric(metric), asText(segment)];
    if (!known) return;
    if (!known.segments.listed.length) {
      this.#complain(`${metric} has no segments`);
      return;
    }
    if (text === null) this.#complain(`the segment of ${metric} is not a string or a whole number`);
    this.#device.setSegment(metric, text ?? "").catch(this.#note);
  }

  /** Holds the value for the next report. The latest wins, for each field of a table. */
  set(metric: string, value: Value): void {
    this.#record("set", metric, value);
  }

  /** Adds an item to the set that the next report describes. */
  add(metric: string, item: string | number | bigint): void {
    this.#record("add", metric, item);
  }

  /** Keeps one of the values given since the last report, each as likely as any other. */
  sample(metric: string, value: number | bigint | string): void {
    this.#record(this.#address ? "sample" : "set", metric, value);
  }

  /** Adds to the number that the next report describes. Only the total is clamped to the range. */
  count(metric: string, amount: number | bigint = 1): void {
    this.#record("count", metric, amount);
  }

  /** The value that is held for the metric, as in `pending`, or null. */
  async recorded(metric: string): Promise<Pending["value"]> {
    return this.#metric(metric) ? (await this.pending())[metric]!.value : null;
  }

  /** What is held for each metric, to show to the person. */
  async pending(): Promise<Record<string, Pending>> {
    const stored = await this.#device
      .withSnapshot("pending", (all) => all)
      .catch(this.#noteOrThrow);
    const pendingOf = (metric: Metric): Pending => {
      const segment = stored ? stored.state.sentSegment(metric) : metric.otherSegment;
      return {
        value: (stored?.held.entries.get(metric.name)?.value ?? null) as Valid,
        segment: segment === "" ? null : segment,
        epsilon: metric.epsilon,
        lifetimeEpsilon: metric.lifetimeEpsilon,
      };
    };
    const metrics = [...this.#device.metrics.values()];
    return structuredClone(Object.fromEntries(metrics.map((each) => [each.name, pendingOf(each)])));
  }

  /**
   * Sends what is due, and resolves to the number of reports delivered.
   *
   * If the network is silent for `maxWait`, it resolves, and the work goes on in the background.
   * Call it on a schedule, and never because of an event that is measured.
   */
  async flush(): Promise<number> {
    while (this.#attempt?.isRunning) {
      if (!(await this.#attempt.wait(this.#maxWait, "silence"))) return 0;
    }
    const attempt = this.#start();
    await attempt.wait(this.#maxWait, "silence");
    await this.#explained;
    return attempt.delivered;
  }

  /** Starts a flush and returns at once. It keeps a process alive for at most `maxWait`. */
  flushInBackground(): void {
    if (!this.#attempt?.isRunning) void this.#start().wait(this.#maxWait, "all");
  }

  #start(): Attempt {
    this.#isQuiet = false;
    const [address, relay, log, debug] = [this.#address, this.#relay, this.#log, this.#debug];
    const network = this.#newNetwork?.();
    // A snapshot of its own, which the flush does not change.
    this.#explained = debug?.(
      "flush",
      this.#device.withSnapshot("flush", (all) => all).catch(() => undefined),
      this.#options.backOff,
    );
    this.#attempt = new Attempt((attempt) =>
      this.#device
        .flushing(async () => {
          const outbox = new Outbox(this.#device, this.#options, relay);
          if (address && network)
            await deliver({ outbox, address, relay, network, attempt, log, debug });
        })
        .catch(this.#note),
    );
    return this.#attempt;
  }

  #record(verb: Verb, name: string, given: unknown): void {
    void this.#debug?.(verb, name, given);
    const metric = this.#metric(name);
    if (!metric) return;
    if (verb === "count" && !isCountable(metric)) {
      this.#complain(`${name} cannot be counted`);
      return;
    }
    const [valid, isWhole] = readGiven(metric, verb, given);
    if (!isWhole) this.#complain(`${name} was given a bad value; it takes ${WANTED[metric.kind]}`);
    if (verb === "add") {
      if (!Array.isArray(valid)) verb = "set";
      else if (!valid.length) return;
    }
    this.#device.record([verb, name, valid], this.#note).catch(this.#note);
  }

  #metric(name: string): Metric | undefined {
    const { metrics } = this.#device;
    // The name is not quoted: with the arguments swapped, it would be a value.
    if (!metrics.has(name)) {
      this.#complain(`there is no such metric; use one of ${[...metrics.keys()].join(", ")}`);
    }
    return metrics.get(name);
  }

  #complain(message: string): void {
    if (this.#options.strict) throw new TypeError(message);
    this.#log(message, "warning");
  }

  readonly #log: Log = (message, level) => {
    try {
      this.#options.log?.(message, level);
    } catch {
      // A broken logger must not change what is sent.
    }
  };

  readonly #note = (error: unknown): undefined => {
    if (error instanceof StorageError) {
      void this.#debug?.("trouble", error.message);
      // A logger that records would otherwise fail and be called again, without end.
      if (this.#isQuiet) return;
      this.#isQuiet = true;
      this.#log(`telemetry has to wait: ${error.message}`, "info");
    } else if (!(error instanceof NotEnabledError)) {
      // Its text may hold a value.
      this.#log(
        `telemetry failed with ${error instanceof Error ? error.name : "an error"}`,
        "warning",
      );
    }
  };

  readonly #noteOrThrow = (error: unknown): undefined => {
    if (this.#options.strict && !(error instanceof NotEnabledError)) throw error;
    this.#note(error);
  };
}

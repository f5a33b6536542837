/** The types that an app sees. */

/** A whole number matches its decimal text in a list, and a boolean a pair such as no and yes. */
type Single = string | number | bigint | boolean;

/** A single value, some of a table's fields, or a set's items. */
export type Value =
  | Single
  | Readonly<Record<string, Single>>
  | ReadonlyMap<string, Single>
  | readonly Exclude<Single, boolean>[]
  | ReadonlySet<Exclude<Single, boolean>>;

/** "outdated" means that the manifest is looser than the one that the person agreed to. */
export type Consent = "unasked" | "given" | "declined" | "outdated";

/** What a device holds for one metric. */
export interface Pending {
  /** The true value. Show it only to the person. */
  value: string | number | string[] | Record<string, string | null> | null;
  segment: string | null;
  /** Of one report. */
  epsilon: number;
  /** Of all reports of one value. Null if there is no bound. */
  lifetimeEpsilon: number | null;
}

/** The level is "warning" for a mistake in the app, and "info" for the storage or the network. */
export type Log = (message: string, level: "info" | "warning") => void;

export interface Options {
  /** The app's name, which picks where the device keeps its state. It must never change. */
  app?: string | undefined;
  /** For tests. A bad value throws TypeError. `enable`, `disable` and `pending` may reject. */
  strict?: boolean | undefined;
  /** Explains each call, with its true value, and checks the server. As `HUSHTALLY_DEBUG=1`. */
  debug?: boolean | undefined;
  /** Sends every report in a batch of its own. */
  separateMetrics?: boolean | undefined;
  /** The seconds for which a flush waits on a network that gives no answer. 0.8 by default. */
  maxWait?: number | undefined;
  /** False tries at every flush, even just after a failure. For a command that is run by hand. */
  backOff?: boolean | undefined;
  /** Receives problems, which are otherwise silent. No message quotes a value. */
  log?: Log | undefined;
  /** Gives Unix seconds, in place of `Date.now`. */
  clock?: (() => number) | undefined;
}

/**
 * One device's storage in IndexedDB, whose transactions are atomic between tabs.
 *
 * Recording appends to a journal, and leaves a note in case the page closes first. A later
 * transaction of any tab moves both into the values, and each change only once.
 */

import { FRESH } from "../coins.js";
import type { Change } from "../held.js";
import {
  CONSENT,
  type Files,
  NotEnabledError,
  REFUSAL,
  type Store,
  VALUES,
  type Waiter,
} from "../platform.js";
import { type Entry, Notes } from "./notes.js";
import { NO_CONSENT, Transactions } from "./transactions.js";

/** For each of the latest tabs, the time of its last change that has joined the values. */
const APPLIED = "applied";
const MOST_TABS = 100;
const JOURNAL_MILLISECONDS = 1000;

export class Database implements Store {
  readonly #transactions: Transactions;
  readonly #notes: Notes;
  readonly #tab = String(FRESH.uniform());
  #time = 0;
  #willSave = false;
  #withdrawals = 0;

  constructor(name: string) {
    this.#transactions = new Transactions(name);
    this.#notes = new Notes(name);
  }

  async locked<Result>(waiter: Waiter, work: (files: Files) => Result): Promise<Result> {
    try {
      return await this.#readAndWrite(waiter, work);
    } catch (error) {
      if (waiter !== "flush" || !isFull(error)) throw error;
      // The size of the values must not decide whether a report is sent.
      this.#notes.remove(this.#notes.entries());
      await this.#transactions.run(dropValues);
      return this.#readAndWrite(waiter, work);
    }
  }

  async look<Result>(work: (read: Files["read"]) => Result): Promise<Result> {
    try {
      return await this.locked("pending", (files) => work((name) => files.read(name)));
    } catch (error) {
      if (!(error instanceof NotEnabledError)) throw error;
      // There is no database, but a closing page may have noted a refusal.
      const isRefused = this.#notes.consent === "withdrawn";
      return work((name) => (isRefused && name === REFUSAL ? "" : undefined));
    }
  }

  async record(change: Change, save: () => void): Promise<void> {
    this.#time = Math.max(this.#time + 1, 1000 * Date.now());
    const entry: Entry = [this.#tab, this.#time, change];
    this.#notes.add(entry);
    await this.#transactions
      .run((files, journal) => {
        files.add("", NO_CONSENT);
        files.delete(NO_CONSENT);
        journal.add(entry);
        // A `disable` on full storage could not add NO_CONSENT.
        const consent = files.getKey(CONSENT);
        consent.onsuccess = () => consent.result ?? journal.clear();
      }, "relaxed")
      .finally(() => this.#notes.remove([entry]));
    if (this.#willSave) return;
    this.#willSave = true;
    setTimeout(() => {
      this.#willSave = false;
      save();
    }, JOURNAL_MILLISECONDS);
  }

  async withdraw(mayCreate: boolean): Promise<boolean> {
    this.#notes.consent = "withdrawn";
    this.#withdrawals++;
    await this.#transactions
      .run(
        (files, journal) => {
          dropConsent(files, journal);
          files.put("", NO_CONSENT);
          files.put("", REFUSAL);
        },
        "strict",
        mayCreate,
      )
      .catch(async (error: unknown) => {
        if (isFull(error)) await this.#transactions.run(dropConsent);
        else if (!(error instanceof NotEnabledError)) throw error;
      })
      .finally(() => this.#withdrawals--);
    this.#notes.consent = undefined;
    return true;
  }

  async #readAndWrite<Result>(waiter: Waiter, work: (files: Files) => Result): Promise<Result> {
    let finish!: () => Result;
    const fill = (files: IDBObjectStore, journal: IDBObjectStore): void => {
      const [names, texts, entries] = [files.getAllKeys(), files.getAll(), journal.getAll()];
      entries.onsuccess = () => {
        const stored = new Map(names.result.map((name, at) => [name, texts.result[at] as unknown]));
        const [noted, notes] = [this.#notes.consent, this.#notes.entries()];
        if (noted === "withdrawn" && stored.delete(CONSENT)) {
          dropConsent(files, journal);
          files.put("", NO_CONSENT);
        }
        const applied = new Map(stored.get(APPLIED) as [string, number][] | undefined);
        let result: Result, failure: Error | undefined;
        try {
          result = work(
            filesOf(files, journal, stored, [...(entries.result as Entry[]), ...notes], applied),
          );
        } catch (error) {
          failure = error as Error; // as on a disk, what was written before it stays
        }
        finish = () => {
          this.#notes.remove(notes.filter((note) => !isNew(note, applied)));
          // An earlier `enable` must not undo the note of a `disable` that is still under way.
          if (this.#notes.consent === noted && !this.#withdrawals)
            this.#notes.consent = stored.has(CONSENT) ? "given" : undefined;
          if (failure) throw failure;
          return result;
        };
      };
    };
    await this.#transactions.run(
      fill,
      waiter === "recording" ? "relaxed" : "strict",
      waiter === "enable",
    );
    return finish();
  }
}

const isFull = (error: unknown): boolean =>
  ((error as Error).cause as Error | undefined)?.name === "QuotaExceededError";

const isNew = ([tab, time]: Entry, applied: Map<string, number>): boolean =>
  time > (applied.get(tab) ?? 0);

function dropValues(files: IDBObjectStore, journal: IDBObjectStore): void {
  files.delete(VALUES);
  journal.clear();
}

function dropConsent(files: IDBObjectStore, journal: IDBObjectStore): void {
  files.delete(CONSENT);
  dropValues(files, journal);
}

/** `stored` and `applied` follow the changes that are made through the result. */
function filesOf(
  files: IDBObjectStore,
  journal: IDBObjectStore,
  stored: Map<IDBValidKey, unknown>,
  entries: Entry[],
  applied: Map<string, number>,
): Files {
  // A change may be both in the journal and among the notes.
  const latest = new Map(applied);
  const changes: Change[] = [];
  for (const entry of entries.sort((one, other) => one[1] - other[1])) {
    if (!isNew(entry, latest)) continue;
    const [tab, time, change] = entry;
    latest.delete(tab); // so that it moves to the end
    latest.set(tab, time);
    changes.push(change);
  }
  return {
    read: (name) => (stored.has(name) ? String(stored.get(name)) : undefined),
    write(name, text) {
      files.put(text, name);
      stored.set(name, text);
      if (name === CONSENT) files.delete(NO_CONSENT);
    },
    remove(name) {
      files.delete(name);
      stored.delete(name);
    },
    changes: () => changes,
    clearChanges() {
      journal.clear();
      if (!changes.splice(0).length) return;
      files.put([...latest].slice(-MOST_TABS), APPLIED);
      for (const each of latest) applied.set(...each);
    },
  };
}

/** The files of one device, which processes may share. Recording is saved before it returns. */

import fs from "node:fs";
import path from "node:path";
import type { Change } from "../held.js";
import {
  CONSENT,
  type Files,
  MOST_UNSAVED,
  NotEnabledError,
  REFUSAL,
  SECRET,
  StorageError,
  type Store,
  VALUES,
  type Waiter,
} from "../platform.js";
import { isAnotherUsers } from "./location.js";
import { textOf } from "./text.js";
import { codeOf, tryLock, unlock } from "./lock.js";

const LOCK_MILLISECONDS = 2000;
const RECORDING_LOCK_MILLISECONDS = 250;

/** One listener serves all folders, since Node.js prints a warning about many. */
const savesAtExit = new Map<Folder, () => void>();

function saveAtExit(): void {
  for (const save of savesAtExit.values()) save();
}

/** For a device that has no folder. */
export const NOWHERE: Store = {
  locked: () => Promise.reject(new NotEnabledError()),
  look: (work) => Promise.resolve(work(() => undefined)),
  record: () => Promise.resolve(),
  withdraw: () => Promise.resolve(false),
};

/* eslint-disable @typescript-eslint/require-await -- `async` turns a throw into a rejection */
export class Folder implements Store {
  readonly #path: string;
  readonly #unsaved: Change[] = [];
  #isFailing = false;

  constructor(folder: string) {
    this.#path = folder;
  }

  async locked<Result>(waiter: Waiter, work: (files: Files) => Result): Promise<Result> {
    if (waiter === "enable") onDisk(() => this.#create());
    else if (waiter !== "disable" && !this.#hasConsent()) throw new NotEnabledError();
    const deadline = performance.now() + this.#patience(waiter);
    this.#isFailing = true;
    let ticket;
    while (!(ticket = onDisk(() => tryLock(this.#path)))) {
      if (performance.now() >= deadline) {
        throw new StorageError(`another process holds the lock in ${this.#path}`);
      }
      // Two contenders turn each other away, so each must pause for another length of time.
      const pause = 1 + 8 * Math.random();
      if (waiter === "flush") await new Promise((wake) => setTimeout(wake, pause).unref());
      else Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
    }
    try {
      const result = work(filesOf(this.#path, ticket, this.#unsaved));
      this.#isFailing = false;
      return result;
    } finally {
      unlock(ticket);
    }
  }

  /** A file that cannot be read looks empty. */
  async look<Result>(work: (read: Files["read"]) => Result): Promise<Result> {
    return work((name) => {
      const file = path.join(this.#path, name);
      return fs.existsSync(file) ? textOf(file) : undefined;
    });
  }

  async record(change: Change, save: () => void): Promise<void> {
    if (!this.#hasConsent()) return;
    if (this.#unsaved.push(change) > MOST_UNSAVED) this.#unsaved.shift();
    save();
    if (!this.#unsaved.length) return;
    if (!savesAtExit.size) process.once("exit", saveAtExit);
    savesAtExit.set(this, save);
  }

  async withdraw(mayCreate: boolean): Promise<boolean> {
    this.#unsaved.length = 0;
    if (isAnotherUsers(this.#path, SECRET)) {
      if (this.#hasConsent()) throw new StorageError(`${this.#path} belongs to another user`);
      return false;
    }
    const wasUsed = onDisk(() => this.#has(CONSENT) || this.#has(SECRET));
    // Removing a file needs no lock and no free space.
    onDisk(() => {
      for (const name of [CONSENT, VALUES])
        unlessMissing(() => fs.unlinkSync(path.join(this.#path, name)));
      if (wasUsed) syncNames(this.#path);
    });
    try {
      if (mayCreate) this.#create();
      fs.writeFileSync(path.join(this.#path, REFUSAL), "", { mode: 0o600 });
    } catch {
      // A secret without consent also shows the refusal.
    }
    return wasUsed;
  }

  #create(): void {
    fs.mkdirSync(this.#path, { recursive: true, mode: 0o700 });
  }

  #has(name: string): boolean {
    return !!unlessMissing(() => fs.statSync(path.join(this.#path, name)));
  }

  #hasConsent(): boolean {
    const hasConsent = fs.existsSync(path.join(this.#path, CONSENT));
    if (!hasConsent) this.#unsaved.length = 0;
    return hasConsent;
  }

  #patience(waiter: Waiter): number {
    if (waiter !== "recording") return LOCK_MILLISECONDS;
    // Once one change could not be saved, the app is not made to wait for each of the next.
    return this.#isFailing ? 0 : RECORDING_LOCK_MILLISECONDS;
  }
}
/* eslint-enable @typescript-eslint/require-await */

/** Every change is a rename out of the ticket or into it, as the lock demands. */
function filesOf(folder: string, ticket: string, unsaved: Change[]): Files {
  const read = (name: string): string | undefined =>
    onDisk(() => unlessMissing(() => fs.readFileSync(path.join(folder, name), "utf8")));
  return {
    read,
    write(name, text, durable) {
      onDisk(() => {
        const descriptor = fs.openSync(path.join(ticket, name), "w", 0o600);
        try {
          fs.writeFileSync(descriptor, text);
          if (durable) fs.fsyncSync(descriptor);
        } finally {
          fs.closeSync(descriptor);
        }
        fs.renameSync(path.join(ticket, name), path.join(folder, name));
        if (durable) syncNames(folder);
      });
    },
    remove(name) {
      if (read(name) === undefined) return;
      onDisk(() => {
        fs.renameSync(path.join(folder, name), path.join(ticket, name));
        fs.unlinkSync(path.join(ticket, name));
        syncNames(folder);
      });
    },
    changes: () => unsaved,
    clearChanges: () => void unsaved.splice(0),
  };
}

function syncNames(folder: string): void {
  // Windows cannot open a folder, and its file system logs a rename by itself.
  if (process.platform === "win32") return;
  const descriptor = fs.openSync(folder, "r");
  try {
    fs.fsyncSync(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

function unlessMissing<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (codeOf(error) !== "ENOENT") throw error;
    return undefined;
  }
}

function onDisk<Result>(work: () => Result): Result {
  try {
    return work();
  } catch (cause) {
    throw new StorageError((cause as Error).message, { cause });
  }
}

/** Turns a client's events into lines. It changes nothing that is stored or reported. */

import type { Snapshot } from "../device.js";
import type { Network } from "../platform.js";
import { lineOfCall } from "./calls.js";
import { check } from "./check.js";
import type { Client, Event } from "./events.js";
import { scheduleOf } from "./schedule.js";
import { type Line, quoted, timeOf, withoutQuery } from "./text.js";

/** Why a client is not enabled. */
export type Off = "do_not_track" | "no_folder" | "unasked" | "declined";

export interface Host {
  /** The folder or the database. */
  place: string | undefined;
  print: (line: Line) => void;
  newNetwork: () => Network;
  hasProxy: (url: string) => boolean;
}

export class Explainer {
  readonly #client: Client;
  readonly #host: Host;
  #lastOff: Off | undefined;
  #check: Promise<void> | undefined;

  constructor(client: Client, host: Host) {
    [this.#client, this.#host] = [client, host];
    host.print(["on", quoted(host.place ?? null), withoutQuery(client.address.reports)]);
  }

  /** `off` is as it was at the event. Only a flush's lines come after the call has returned. */
  async explain(event: Event, off: Off | undefined): Promise<void> {
    const { print } = this.#host;
    switch (event[0]) {
      case "flush": {
        if (off) this.#sayOff(off);
        const before = await event[1];
        if (before) this.#sayFlush(before, event[2]);
        return this.#check;
      }
      case "sent":
        // A batch that was carried over does not name its metric.
        for (const name of [...event[1].fingerprints.keys()].filter(Boolean))
          print([event[2].includes(name) ? "delivered" : "lost", name]);
        return;
      case "undelivered":
      case "trouble":
        print(event);
        return;
      default: {
        const line = lineOfCall(this.#client.device.metrics, event, !off);
        print(line);
        if (off && line[0] === "not_stored") this.#sayOff(off);
      }
    }
  }

  #sayOff(off: Off): void {
    if (off !== this.#lastOff) this.#host.print([off]);
    this.#lastOff = off;
  }

  #sayFlush(before: Snapshot, backOff = true): void {
    const [{ print, newNetwork, hasProxy }, { now, state }] = [this.#host, before];
    for (const metric of this.#client.device.metrics.values()) print(scheduleOf(metric, before));
    if (backOff && state.failedAt <= now && now < state.retryAt)
      print(["backing_off", timeOf(state.retryAt)]);
    if (before.isRouteAllowed)
      this.#check ??= check(this.#client, newNetwork(), hasProxy).then((all) => all.forEach(print));
    else print(["other_route"]);
  }
}

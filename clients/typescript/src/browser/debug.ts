/** The debug output in the console. It is a file of its own, which only the option `debug` loads. */

import type { Client, Event } from "../debug/events.js";
import { Explainer } from "../debug/explainer.js";
import { textOf } from "../debug/text.js";
import { WORDS } from "../debug/words.js";
import type { Platform } from "../platform.js";
import type { Consent } from "../types.js";
import { fetchNetwork } from "./network.js";

/** Each call gives an event, and the consent as it was then. */
export function explainerOf(
  client: Client,
  place: string,
  { isOff, problem }: Platform,
): (event: Event, consent: Consent) => Promise<void> {
  const cure = problem?.[0] ?? "turn off Global Privacy Control and Do Not Track";
  const words = {
    ...WORDS,
    do_not_track: WORDS.do_not_track.replace("unset DO_NOT_TRACK", cure),
    trouble: WORDS.trouble.replace("check the folder", "let this site store data"),
  };
  const explainer = new Explainer(client, {
    place,
    print: (line) => console.info("%s", textOf(line, words)),
    newNetwork: () => fetchNetwork,
    hasProxy: () => false, // a page cannot tell
  });
  return (event, consent) => {
    const off = consent === "unasked" || consent === "declined" ? consent : undefined;
    return explainer.explain(event, isOff() ? "do_not_track" : off);
  };
}

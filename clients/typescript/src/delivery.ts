/** One flush's talk with the collector or the relay: which metrics have ended, then each batch in turn. */

import type { Address } from "./address.js";
import type { Attempt } from "./attempt.js";
import { fromHex } from "./bytes.js";
import type { Debug } from "./debug/events.js";
import * as json from "./json.js";
import type { Outbox } from "./outbox.js";
import { type Answer, type Network, NetworkError } from "./platform.js";
import type { Relay } from "./route.js";
import type { Log } from "./types.js";

const TOO_LARGE = 413;

interface Delivery {
  outbox: Outbox;
  address: Address;
  relay: Relay | undefined;
  network: Network;
  attempt: Attempt;
  log: Log;
  debug: Debug | undefined;
}

/** Sends until nothing is left or something fails, and counts the reports in `attempt`. */
export async function deliver(delivery: Delivery): Promise<void> {
  const { outbox, network, log, debug } = delivery;
  if (!(await outbox.begin())) return;
  try {
    if (await outbox.shouldAsk()) await ask(delivery);
    const refusal = await postAll(delivery);
    if (!refusal) {
      await outbox.succeed();
      return;
    }
    log(`reports wait for a later flush: the server answered ${refusal.status}`, "info");
    void debug?.("undelivered", String(refusal.status));
    await outbox.fail(/^\d+$/.test(refusal.retryAfter) ? +refusal.retryAfter : 0);
  } catch (error) {
    if (!(error instanceof NetworkError)) throw error;
    log(`reports wait for a later flush: ${error.message}`, "info");
    void debug?.("undelivered", error.message);
    await outbox.fail(0);
  } finally {
    network.close();
  }
}

async function ask({ outbox, address, network, attempt }: Delivery): Promise<void> {
  await attempt.heard(network.connect(address.ended));
  if (!(await outbox.claimQuestion())) return;
  const ended = await attempt
    .heard(network.request(address.ended))
    .then(endedIn)
    .catch(() => undefined); // anything but a valid 200 is no answer
  if (ended) await outbox.noteEnded(ended);
}

function endedIn({ status, text }: Answer): Map<string, number[]> | undefined {
  if (status !== 200) return undefined;
  return json.mapOf(json.object(JSON.parse(text)).ended, (each) => json.listOf(each, json.whole));
}

/** Resolves to the answer that stopped it, if one did. */
async function postAll({
  outbox,
  address,
  relay,
  network,
  attempt,
  log,
  debug,
}: Delivery): Promise<Answer | undefined> {
  while (await outbox.hasWork()) {
    await attempt.heard(network.connect(address.reports));
    // Only now can a report leave, so only now is it made and counted.
    const batch = await attempt.heard(outbox.nextBatch());
    if (!batch) break;
    const answer = await attempt.heard(
      network.request(address.reports, fromHex(batch.body), !!relay),
    );
    if (answer.status === TOO_LARGE) {
      // Its parts cannot be sent apart: an earlier attempt may have been stored.
      log("a batch is dropped, because the server refuses it as too large (413)", "warning");
      if (await outbox.remove(batch)) void debug?.("sent", batch, []);
    } else if (Math.floor(answer.status / 100) !== 2 || /^text\/html/i.test(answer.contentType)) {
      return answer; // a web page may be a network's login form
    } else if (await outbox.remove(batch)) {
      const taken = relay?.taken(batch, answer.text, log) ?? [...batch.fingerprints.keys()];
      attempt.delivered += taken.length;
      void debug?.("sent", batch, taken);
    }
  }
  return undefined;
}

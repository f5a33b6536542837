/** Lets the conformance suite and `hushtally audit --client` drive the library by lines of JSON. */

import { createInterface } from "node:readline";
import { randomBytes } from "#crypto";
import { fromHex, toHex } from "../src/bytes.js";
import { bucketOf, memoryOf } from "../src/hashing.js";
import { type Manifest, readManifest } from "../src/manifest.js";
import { Telemetry } from "../src/node/index.js";
import { sealer } from "../src/relay/envelopes.js";
import { relayedReader } from "../src/relay/relay.js";
import { isChosen } from "../src/periods.js";
import { randomize } from "../src/randomizers.js";
import { batchBytes, type Report, reportBytes } from "../src/wire.js";

/** The keys of all requests. A `value` may be of any type, which the library must survive. */
type Request = Record<
  "op" | "text" | "metric" | "value" | "bytes" | "purpose" | "key" | "id" | "url" | "folder",
  string
> &
  Record<"count" | "cohort" | "buckets" | "fingerprint" | "now" | "window" | "cell", number> & {
    secret: string | null;
    separate_metrics?: boolean;
    for_tests?: boolean;
    app?: string;
    times: number[];
    calls: Request[];
    reports: (Omit<Report, "bits"> & { bits: string })[];
  };

const loadHpke = () => import("@hpke/core");

let manifest = "";
let metrics: Manifest["metrics"];
let relay: Manifest["relay"];
let now: number | undefined;
let telemetry: Telemetry;

const handlers: Record<string, (request: Request) => unknown> = {
  manifest({ text }) {
    ({ metrics, relay } = readManifest(text, relayedReader(loadHpke)));
    manifest = text;
  },
  randomize({ metric, value, count, secret }) {
    const known = metrics.get(metric)!;
    const reports = Array.from({ length: count }, () => {
      const payload = randomize(known, value, secret ? fromHex(secret) : randomBytes(32));
      return reportBytes({
        metric,
        fingerprint: known.fingerprint,
        time: 0,
        segment: "",
        ...payload,
      });
    });
    return { batch: toHex(batchBytes(reports, randomBytes(16))) };
  },
  async seal({ metric, window, cell }) {
    const seal = await sealer(await loadHpke(), Buffer.from(relay!.pinned.public_key, "base64"));
    const { fingerprint } = metrics.get(metric)!;
    return { envelope: toHex(await seal(cell, { metric, fingerprint, window })) };
  },
  chosen: ({ metric, secret, times }) => ({
    chosen: times.map((time) => isChosen(metrics.get(metric)!, time, fromHex(secret!))),
  }),
  hash: ({ bytes, cohort, buckets }) => ({ hash: bucketOf(fromHex(bytes), cohort, buckets) }),
  remembered({ secret, metric, fingerprint, purpose, key, count }) {
    const memory = memoryOf(fromHex(secret!), metric, fingerprint);
    return { numbers: memory(purpose, key, count).map((each) => each * 2 ** 53) };
  },
  encode({ id, reports }) {
    const written = reports.map((each) => reportBytes({ ...each, bits: fromHex(each.bits) }));
    return { batch: toHex(batchBytes(written, fromHex(id))) };
  },
  clock: (request) => void (now = request.now),
  open({ url, folder, app, separate_metrics: separateMetrics = false, for_tests: isForTests }) {
    if (isForTests) {
      telemetry = Telemetry.forTests(manifest);
      return;
    }
    const clock = (): number => now ?? Date.now() / 1000;
    const options = { separateMetrics, maxWait: 30, clock };
    telemetry =
      app === undefined
        ? new Telemetry(manifest, url, folder, options)
        : new Telemetry(manifest, url, { app, ...options });
  },
  async enable() {
    await telemetry.enable();
  },
  async disable() {
    await telemetry.disable();
  },
  segment: ({ metric, value }) => telemetry.segment(metric, value),
  set: ({ metric, value }) => telemetry.set(metric, value),
  add: ({ metric, value }) => telemetry.add(metric, value),
  sample: ({ metric, value }) => telemetry.sample(metric, value),
  count: ({ metric, value }) => telemetry.count(metric, value as unknown as number),
  recorded: async ({ metric }) => ({ value: await telemetry.recorded(metric) }),
  flush: async () => ({ delivered: await telemetry.flush() }),
  flush_in_background: () => telemetry.flushInBackground(),
  async flush_during({ calls }) {
    telemetry.flushInBackground();
    for (const call of calls) await handlers[call.op]!(call);
    await telemetry.flush();
  },
  async pending() {
    const pending = Object.entries(await telemetry.pending()).map(
      ([name, { lifetimeEpsilon, ...rest }]) =>
        [name, { ...rest, lifetime_epsilon: lifetimeEpsilon }] as const,
    );
    const [enabled, consent] = [await telemetry.isEnabled(), await telemetry.consent()];
    return { enabled, consent, notice: telemetry.notice, pending: Object.fromEntries(pending) };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  let answer;
  try {
    const request = JSON.parse(line) as Request;
    answer = await handlers[request.op]!(request);
  } catch (error) {
    answer = { error: String(error) };
  }
  console.log(JSON.stringify(answer ?? {}));
}

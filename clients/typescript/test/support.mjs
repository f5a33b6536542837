// A manifest whose reports tell the truth, a collector on loopback, and apps in other processes.
import { execFile } from "node:child_process";
import { createECDH } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { Telemetry } from "hushtally-client";

export const run = promisify(execFile);
export const ROOT = path.dirname(import.meta.dirname);

/** The exports of a source file. */
export function load(file) {
  const options = { bundle: true, format: "esm", external: ["node:*"], write: false };
  const { outputFiles } = buildSync({ entryPoints: [path.join(ROOT, file)], ...options });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

const metric = (entry) => ({
  mechanism: "randomized_response",
  fingerprint: 1,
  start: 0,
  window: 4e9,
  lateness: 0,
  end: null,
  epsilon: 100,
  lifetime_epsilon: null,
  identifies_device: false,
  segments: [],
  other_segment: null,
  values: [],
  fields: [],
  range: null,
  default: null,
  optional: false,
  description: "",
  lasting: true, // so that the first flush reports
  one_in: 1,
  possible_values: null,
  fixed: [],
  parameters: { local_epsilon: 100, cohorts: 1, buckets: 64, max_items: 2, d: 64 },
  ...entry,
});
const fields = ["constructor", "__proto__"].map((name) => ({ name, values: ["no", "yes"] }));

export const MANIFEST = JSON.stringify({
  format_version: 2,
  device_epsilon: null,
  metrics: {
    shell: metric({ kind: "choice", values: ["bash", "zsh", "unknown"], default: "unknown" }),
    page: metric({ kind: "text", mechanism: "local_hashing" }),
    load: metric({ kind: "number", mechanism: "d_bit_flip", range: [0, 64], lasting: false }),
    plugins: metric({ kind: "set", mechanism: "set_hashing" }),
    table: metric({ kind: "table", fields }),
  },
});
/** Those that the first flush reports, each in a post of its own. */
export const METRICS = 4;

/** With one metric, and a relay at this URL. */
export const relayedManifest = (url) =>
  JSON.stringify({
    format_version: 2,
    device_epsilon: null,
    relay: {
      url,
      public_key: createECDH("prime256v1").generateKeys("base64"),
      budget: { epsilon: 8, delta: 1e-6, per: 86_400 },
    },
    metrics: { shell: { ...JSON.parse(MANIFEST).metrics.shell, cells: 3, sigma: 10 } },
  });

export function newFolder(test) {
  const parent = fs.mkdtempSync(path.join(os.tmpdir(), "hushtally-"));
  test.after(() => fs.rmSync(parent, { recursive: true }));
  return path.join(parent, "device");
}

export const IS_ROOT = process.getuid() === 0;
/** A user who has no account. */
export const STRANGER = 54321;

/** Also the folder's parent, which stands for that user's home. */
export function giveToStranger(folder) {
  const home = path.dirname(folder);
  for (const name of ["", ...fs.readdirSync(home, { recursive: true })])
    fs.chownSync(path.join(home, name), STRANGER, STRANGER);
}

export async function listen(test, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close());
  return server.address().port;
}

/** A device that has not agreed yet, and the bodies that its collector receives. */
export async function newDevice(test, options = {}) {
  const [folder, posts, messages] = [newFolder(test), [], []];
  const server = http.createServer(async (request, answer) => {
    if (request.method === "POST") posts.push(await buffer(request));
    answer.end();
  });
  const url = `http://127.0.0.1:${await listen(test, server)}/v1/reports`;
  const log = (message) => messages.push(message);
  const telemetry = new Telemetry(MANIFEST, url, folder, { maxWait: 30, log, ...options });
  return { telemetry, folder, url, posts, messages };
}

export const heldBy = async (telemetry, name) => (await telemetry.pending())[name].value;

/** The arguments for Node.js to run this code, with `telemetry` and `fs` at hand. */
export const app = ({ url, folder }, code, options = { maxWait: 30 }) => [
  "--input-type=module",
  "--eval",
  `import fs from "node:fs";
   import { Telemetry } from ${JSON.stringify(import.meta.resolve("hushtally-client"))};
   const telemetry = new Telemetry(...${JSON.stringify([MANIFEST, url, folder, options])});
   ${code}`,
];

export const runApp = (...parts) => run(process.execPath, app(...parts));

// An app with the metrics of `hushtally init`: node app.mjs MANIFEST URL FOLDER
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Telemetry } from "hushtally-client";

const [manifest, url, folder] = process.argv.slice(2);
// A real app gives { app: "NAME" } in place of a folder.
const telemetry = new Telemetry(readFileSync(manifest), url, resolve(folder));
if (["unasked", "outdated"].includes(await telemetry.consent())) {
  await telemetry.enable(); // A real app first asks, with telemetry.notice.
}

telemetry.set("shell", "zsh");
telemetry.segment("crashed", "1.5");
telemetry.flushInBackground();

telemetry.sample("startup_ms", performance.now());
telemetry.add("features", "lint");
console.log("Linted 3 files.");

// Bundles the library into dist/, and the conformance driver into build/.
import { writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { minify } from "terser";

function bundle(entry, options) {
  const shared = { bundle: true, format: "esm", target: "es2022", platform: "node" };
  return buildSync({ entryPoints: [entry], logLevel: "warning", ...shared, ...options });
}

const worker = bundle("src/node/worker.ts", { format: "cjs", minify: true, write: false });
const define = { WORKER_SOURCE: JSON.stringify(worker.outputFiles[0].text) };
const browser = { platform: "browser" };

bundle("src/node/index.ts", { outfile: "dist/node.js", define });
bundle("tools/driver.ts", { outfile: "build/driver.mjs", define });
bundle("src/browser/index.ts", { outfile: "dist/browser.js", ...browser, external: ["@noble/*"] });

const whole = bundle("src/browser/index.ts", { ...browser, minify: true, write: false });
const { code } = await minify(whole.outputFiles[0].text, { module: true, compress: { passes: 2 } });
writeFileSync("dist/browser.min.js", code);

// Bundles the library into dist/, and the conformance driver into build/.
import { cpSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { minify } from "terser";

function bundle(entry, options) {
  const shared = { bundle: true, format: "esm", target: "es2022", platform: "node" };
  return buildSync({ entryPoints: [entry], logLevel: "warning", ...shared, ...options });
}

const worker = bundle("src/node/worker.ts", { format: "cjs", minify: true, write: false });
const define = { WORKER_SOURCE: JSON.stringify(worker.outputFiles[0].text) };
const browser = { platform: "browser" };

for (const [format, extension] of Object.entries({ esm: "js", cjs: "cjs" })) {
  bundle("src/node/index.ts", { outfile: `dist/node.${extension}`, format, define });
  const outfile = `dist/browser.${extension}`;
  bundle("src/browser/index.ts", { outfile, format, ...browser, external: ["@noble/*"] });
}
bundle("tools/driver.ts", { outfile: "build/driver.mjs", define });

// TypeScript lets CommonJS use only declarations that are marked as CommonJS.
cpSync("dist/types", "dist/require-types", { recursive: true });
writeFileSync("dist/require-types/package.json", '{ "type": "commonjs" }\n');

const whole = bundle("src/browser/index.ts", { ...browser, minify: true, write: false });
const { code } = await minify(whole.outputFiles[0].text, { module: true, compress: { passes: 2 } });
writeFileSync("dist/browser.min.js", code);

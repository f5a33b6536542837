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
const external = ["@hpke/*", "@noble/*"];
const browserEntries = { browser: "src/browser/index.ts", "browser-relay": "src/browser/relay.ts" };

for (const [format, extension] of Object.entries({ esm: "js", cjs: "cjs" })) {
  // Some test runners give CommonJS no `import()`.
  const options = { format, external, supported: { "dynamic-import": format === "esm" } };
  bundle("src/node/index.ts", { outfile: `dist/node.${extension}`, ...options, define });
  for (const [name, entry] of Object.entries(browserEntries))
    bundle(entry, { outfile: `dist/${name}.${extension}`, ...options, ...browser });
}
bundle("tools/driver.ts", { outfile: "build/driver.mjs", external, define });

// TypeScript lets CommonJS use only declarations that are marked as CommonJS.
cpSync("dist/types", "dist/require-types", { recursive: true });
writeFileSync("dist/require-types/package.json", '{ "type": "commonjs" }\n');

for (const [name, entry] of Object.entries(browserEntries)) {
  const [{ text }] = bundle(entry, { ...browser, minify: true, write: false }).outputFiles;
  const { code } = await minify(text, { module: true, compress: { passes: 2 } });
  writeFileSync(`dist/${name}.min.js`, code);
}

// Bundles the library into dist/, and the conformance driver into build/.
import { cpSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { minify } from "terser";

function bundle(entry, options) {
  const shared = { bundle: true, format: "esm", target: "es2022", platform: "node" };
  return build({ entryPoints: [entry], logLevel: "warning", ...shared, ...options });
}

const worker = await bundle("src/node/worker.ts", { format: "cjs", minify: true, write: false });
const define = { WORKER_SOURCE: JSON.stringify(worker.outputFiles[0].text) };
/** The debug output stays a file of its own, beside the one that imports it. */
const browser = (extension) => {
  const apart = () => ({ path: `./browser-debug.${extension}`, external: true });
  const setup = (bundler) => bundler.onResolve({ filter: /^\.\/debug\.js$/ }, apart);
  return { platform: "browser", plugins: [{ name: "debug", setup }] };
};
const external = ["@hpke/*", "@noble/*"];
const browserEntries = {
  browser: "src/browser/index.ts",
  "browser-relay": "src/browser/relay.ts",
  "browser-debug": "src/browser/debug.ts",
};

for (const [format, extension] of Object.entries({ esm: "js", cjs: "cjs" })) {
  // Some test runners give CommonJS no `import()`.
  const options = { format, external, supported: { "dynamic-import": format === "esm" } };
  await bundle("src/node/index.ts", { outfile: `dist/node.${extension}`, ...options, define });
  for (const [name, entry] of Object.entries(browserEntries))
    await bundle(entry, {
      outfile: `dist/${name}.${extension}`,
      ...options,
      ...browser(extension),
    });
}
await bundle("tools/driver.ts", { outfile: "build/driver.mjs", external, define });

// TypeScript lets CommonJS use only declarations that are marked as CommonJS.
cpSync("dist/types", "dist/require-types", { recursive: true });
writeFileSync("dist/require-types/package.json", '{ "type": "commonjs" }\n');

for (const [name, entry] of Object.entries(browserEntries)) {
  const [{ text }] = (await bundle(entry, { ...browser("min.js"), minify: true, write: false }))
    .outputFiles;
  const { code } = await minify(text, { module: true, compress: { passes: 2 } });
  writeFileSync(`dist/${name}.min.js`, code);
}

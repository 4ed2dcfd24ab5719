// Bundles the report into the C++ source file named by the first argument. Packages come from the working folder.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, resolve } from "node:path";

const packages = resolve("node_modules");
const sources = join(import.meta.dirname, "src");
const { buildSync } = createRequire(resolve("package.json"))("esbuild");

const { outputFiles } = buildSync({
  entryPoints: [join(sources, "main.tsx")],
  outdir: "out",
  nodePaths: [packages],
  bundle: true,
  minify: true,
  write: false,
  format: "esm",
  target: "es2022",
  jsx: "automatic",
  jsxImportSource: "preact",
  legalComments: "none",
  logLevel: "warning",
});
const output = (extension) => outputFiles.find((file) => file.path.endsWith(extension)).text;

// Every report is a copy of these libraries, so it carries their licences.
const licences = ["preact", "uplot", "@dagrejs/dagre", "@dagrejs/graphlib"]
  .map((name) => `${name}\n${readFileSync(join(packages, name, "LICENSE"), "utf8")}`)
  .join("\n");

const parts = { style: output(".css"), script: `/*\n${licences}*/\n${output(".js")}` };
const page = readFileSync(join(sources, "page.html"), "utf8").replace(
  /\/\* (style|script) \*\//g,
  (_, name) => parts[name],
);

writeFileSync(
  process.argv[2],
  `#include "report/html_page.h"\nstd::string_view layerscope::html_page_start() { return R"layerscope(${page})layerscope"; }\n`,
);

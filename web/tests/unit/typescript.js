// Lets node import the page's TypeScript as the bundler does: `node --import ./tests/unit/typescript.js`.
import { readFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { transformSync } from "esbuild";

registerHooks({
  resolve: (specifier, context, next) =>
    next(context.parentURL?.endsWith(".ts") ? `${specifier}.ts` : specifier, context),
  load(url, context, next) {
    if (!url.endsWith(".ts")) return next(url, context);
    const { code } = transformSync(readFileSync(new URL(url), "utf8"), { loader: "ts" });
    return { format: "module", source: code, shortCircuit: true };
  },
});

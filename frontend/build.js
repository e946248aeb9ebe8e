// Bundles src/ and public/ into client/web/static. With --check, fails if what is there differs.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { build } from "esbuild";

const target = "../client/web/static";

function notice(name) {
  const folder = join("node_modules", name);
  const { version } = JSON.parse(readFileSync(join(folder, "package.json")));
  const licences = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
  const texts = licences.sort().map((file) => readFileSync(join(folder, file), "utf8").trim());
  return `${name} ${version}\n${"=".repeat(72)}\n\n${texts.join("\n\n")}\n`;
}

const { outputFiles } = await build({
  entryPoints: { app: "src/main.tsx", style: "src/styles/index.css" },
  outdir: target,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  lineLimit: 500,
  legalComments: "none",
  banner: { js: "// Built from frontend/ by `make frontend`. The libraries' notices are in licences.txt." },
  write: false,
});
const libraries = Object.keys(JSON.parse(readFileSync("package.json")).dependencies);
const files = new Map([
  ...outputFiles.map((file) => [basename(file.path), file.text]),
  ...readdirSync("public").map((name) => [name, readFileSync(join("public", name), "utf8")]),
  ["licences.txt", libraries.map(notice).join("\n\n")],
]);

const stale = [...new Set([...files.keys(), ...readdirSync(target)])].filter((name) => {
  const path = join(target, name);
  return !existsSync(path) || readFileSync(path, "utf8") !== files.get(name);
});
if (!process.argv.includes("--check")) {
  for (const name of stale) {
    if (files.has(name)) writeFileSync(join(target, name), files.get(name));
    else rmSync(join(target, name));
  }
} else if (stale.length) {
  console.error(`client/web/static is stale (${stale.join(", ")}). Run \`make frontend\`.`);
  process.exit(1);
}

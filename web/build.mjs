// Builds the bundles that Go embeds. With --check it writes nothing, and fails if they are stale.
import { readFile, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const bundles = [
  { entryPoints: ["src/report/report.tsx", "src/report/report.css"], outdir: "../internal/report/html" },
];

// Every report is a copy of these libraries, so their licences travel in the script.
async function licences() {
  const { dependencies } = JSON.parse(await readFile("package.json", "utf8"));
  const texts = Object.entries(dependencies).map(
    async ([name, version]) => `${name} ${version}\n\n${await readFile(`node_modules/${name}/LICENSE`, "utf8")}`,
  );
  return `/*! This bundle includes:\n\n${(await Promise.all(texts)).join("\n\n").replaceAll("\r", "")}\n*/`;
}

for (const bundle of bundles) {
  const { outputFiles } = await build({
    ...bundle,
    bundle: true,
    minify: true,
    target: ["chrome111", "firefox115", "safari16.4"],
    banner: { js: await licences() },
    legalComments: "none",
    write: false,
  });
  for (const { path, text } of outputFiles) {
    if (/<!--|<\/?script|<\/style/i.test(text)) {
      throw new Error(`${path} holds text that would break the element that it is inlined in`);
    }
    if (!process.argv.includes("--check")) {
      await writeFile(path, text);
    } else if (text !== (await readFile(path, "utf8"))) {
      console.error(`${path} is stale: run "npm run build" in web/ and commit the result.`);
      process.exitCode = 1;
    }
  }
}

// Builds the bundles that Go embeds. With --check it writes nothing, and fails if they are stale.
import { readdir, readFile, writeFile } from "node:fs/promises";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const bundles = [
  { entryPoints: ["src/report/report.tsx", "src/report/report.css"], outdir: "../internal/view/html", inlined: true },
  { entryPoints: { ui: "src/ui/main.tsx" }, outdir: "../internal/ui/static", inlined: false },
];
const maxGzippedBytes = 200_000;

/**
 * A bundle is a copy of the libraries in it, so their licences travel in its script.
 * @param {string[]} inputs
 */
async function licences(inputs) {
  const names = new Set(inputs.flatMap((path) => path.match(/.*node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? []));
  const texts = [...names].sort().map(async (name) => {
    const folder = `node_modules/${name}`;
    const { version } = JSON.parse(await readFile(`${folder}/package.json`, "utf8"));
    const file = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry));
    if (!file) throw new Error(`${name} has no licence file`);
    return `${name} ${version}\n\n${await readFile(`${folder}/${file}`, "utf8")}`;
  });
  return `/*! This bundle includes:\n\n${(await Promise.all(texts)).join("\n\n").replaceAll("\r", "")}\n*/`;
}

for (const { inlined, ...bundle } of bundles) {
  const { outputFiles, metafile } = await build({
    ...bundle,
    bundle: true,
    minify: true,
    target: ["chrome111", "firefox115", "safari16.4"],
    legalComments: "none",
    metafile: true,
    write: false,
  });
  const banner = await licences(Object.keys(metafile.inputs));
  let gzippedBytes = 0;
  for (const file of outputFiles) {
    const { path } = file;
    const text = path.endsWith(".js") ? `${banner}\n${file.text}` : file.text;
    gzippedBytes += gzipSync(text).length;
    if (inlined && /<!--|<\/?script|<\/style/i.test(text)) {
      throw new Error(`${path} holds text that would break the element that it is inlined in`);
    }
    if (!process.argv.includes("--check")) {
      await writeFile(path, text);
    } else if (text !== (await readFile(path, "utf8"))) {
      console.error(`${path} is stale: run "npm run build" in web/ and commit the result.`);
      process.exitCode = 1;
    }
  }
  console.log(`${bundle.outdir}: ${gzippedBytes} bytes gzipped`);
  if (gzippedBytes > maxGzippedBytes) {
    console.error(`That is over the limit of ${maxGzippedBytes}.`);
    process.exitCode = 1;
  }
}

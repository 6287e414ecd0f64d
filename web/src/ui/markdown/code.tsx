import bash from "highlight.js/lib/languages/bash";
import c from "highlight.js/lib/languages/c";
import cpp from "highlight.js/lib/languages/cpp";
import csharp from "highlight.js/lib/languages/csharp";
import css from "highlight.js/lib/languages/css";
import diff from "highlight.js/lib/languages/diff";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import markdown from "highlight.js/lib/languages/markdown";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton } from "../kit";

const highlighter = createLowlight({
  bash,
  c,
  cpp,
  csharp,
  css,
  diff,
  dockerfile,
  go,
  ini,
  java,
  javascript,
  json,
  kotlin,
  markdown,
  php,
  python,
  ruby,
  rust,
  sql,
  typescript,
  xml,
  yaml,
});
highlighter.registerAlias({ bash: ["shell", "console"] });

/** Highlighting more than this at once would freeze the page. */
const highlightLimit = 30_000;
/** Some grammars take quadratic time in the length of a line. */
const longestLine = 1000;

function isQuick(text: string): boolean {
  return text.length <= highlightLimit && text.split("\n").every((line) => line.length <= longestLine);
}

type Highlighted = ReturnType<typeof highlighter.highlight>["children"];

function spans(tree: Highlighted): ComponentChildren {
  return tree.map((node, i) => {
    if (node.type !== "element") return "value" in node ? node.value : null;
    return (
      <span key={i} class={[node.properties.className].flat()[0]?.toString()}>
        {spans(node.children)}
      </span>
    );
  });
}

export function Code({ language, title = language, text }: { language: string; title?: string; text: string }) {
  const content = useMemo(() => {
    const known = /^[\w+#-]+$/.test(language) && highlighter.registered(language);
    return known && isQuick(text) ? spans(highlighter.highlight(language, text).children) : text;
  }, [language, text]);
  return (
    <div class="code">
      <div class="code-bar">
        <span>{title || "text"}</span>
        <CopyButton text={text} label="Copy the code" />
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre tabIndex={0}>
        <code>{content}</code>
      </pre>
    </div>
  );
}

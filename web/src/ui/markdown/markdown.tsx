import type { MarkedToken, Token, Tokens } from "marked";
import type { ComponentChildren } from "preact";
import { useMemo, useRef } from "preact/hooks";
import "./markdown.css";
import { GrowingBlocks, parseBlocks } from "./blocks";
import { Code } from "./code";

// Tokens become Preact nodes, and never markup, so a model cannot write an element or an attribute.

const maxDepth = 40;
const entityParser = new DOMParser();
const entities = new Map<string, string>();

function decodeEntities(text: string): string {
  return text.replace(/&#?\w{1,32};/g, (entity) => {
    if (!entities.has(entity)) entities.set(entity, entityParser.parseFromString(entity, "text/html").body.textContent);
    return entities.get(entity) || " ";
  });
}

/** What is no link to the web may be no link at all, as in handlers[i](event). */
function link({ href, raw }: Tokens.Link | Tokens.Image, children: ComponentChildren) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return raw;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
    </a>
  );
}

function table({ header, rows }: Tokens.Table, depth: number) {
  const cells = (row: Tokens.TableCell[], Cell: "th" | "td") =>
    row.map(({ align, tokens, text }, i) => {
      const Tag = text ? Cell : "td";
      return (
        <Tag key={i} style={{ textAlign: align ?? "left" }}>
          {nodes(tokens, depth)}
        </Tag>
      );
    });
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <div class="table" tabIndex={0}>
      <table>
        <thead>
          <tr>{cells(header, "th")}</tr>
        </thead>
        <tbody>
          {rows.map((row, i) => (
            <tr key={i}>{cells(row, "td")}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function nodes(tokens: Token[], depth: number): ComponentChildren {
  return tokens.map((token) => (depth > maxDepth ? token.raw : node(token as MarkedToken, depth + 1)));
}

function node(token: MarkedToken, depth: number): ComponentChildren {
  switch (token.type) {
    case "paragraph":
      return <p>{nodes(token.tokens, depth)}</p>;
    case "heading":
      // A model's levels are only sizes: they would break the outline of the page.
      return token.text && <h3 class={`level-${token.depth}`}>{nodes(token.tokens, depth)}</h3>;
    case "code":
      return <Code language={token.lang?.split(/\s/)[0] ?? ""} title={token.lang} text={token.text} />;
    case "blockquote":
      return <blockquote>{nodes(token.tokens, depth)}</blockquote>;
    case "list":
      return token.ordered ? (
        <ol start={Number(token.start)}>{nodes(token.items, depth)}</ol>
      ) : (
        <ul>{nodes(token.items, depth)}</ul>
      );
    case "list_item":
      // A browser would number the items anew.
      return <li value={/^\s*(\d+)[.)]/.exec(token.raw)?.[1]}>{nodes(token.tokens, depth)}</li>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "table":
      return table(token, depth);
    case "hr":
      return <hr />;
    case "br":
      return <br />;
    case "strong":
      return <strong>{nodes(token.tokens, depth)}</strong>;
    case "em":
      return <em>{nodes(token.tokens, depth)}</em>;
    case "del":
      return <del>{nodes(token.tokens, depth)}</del>;
    case "codespan":
      return <code>{token.text}</code>;
    case "link":
      return link(token, token.text ? nodes(token.tokens, depth) : token.href);
    case "image":
      return link(token, `[image not loaded${token.text && `: ${token.text}`}]`);
    case "html":
      if (/^<br ?\/?>$/i.test(token.raw)) return <br />;
      return token.block ? <p class="verbatim">{token.raw.trimEnd()}</p> : token.raw;
    case "text":
      return token.tokens ? nodes(token.tokens, depth) : decodeEntities(token.text);
    case "escape":
      // Before anything else, a backslash belongs to a path, a pattern or a formula.
      return "*_`|~#".includes(token.text) ? token.text : token.raw;
    default:
      return null;
  }
}

/** While `streaming`, the text may only grow. */
export function Markdown({ text, streaming }: { text: string; streaming: boolean }) {
  const growing = useMemo(() => new GrowingBlocks(), [streaming]);
  const drawn = useRef<{ raw: string; node: ComponentChildren }[]>([]);
  const children = useMemo(() => {
    // Preact skips a node that it has already drawn.
    const blocks = streaming ? growing.update(text) : parseBlocks(text);
    drawn.current = blocks.map((block, i) => {
      const before = drawn.current[i];
      return before?.raw === block.raw ? before : { raw: block.raw, node: node(block as MarkedToken, 0) };
    });
    return drawn.current.map((block) => block.node);
  }, [text, streaming]);
  return <div class="markdown">{children}</div>;
}

import { Lexer, type Token } from "marked";
import { LiteralTokenizer } from "./literal";

/** The most text that is parsed and laid out again for each new token. */
const openLimit = 3000;
const inlineLimit = 6000;

/** Where to part text at or before `limit`: after a line, or else after a word. */
function breakBefore(text: string, limit: number): number {
  const places = ["\n", " "].map((mark) => text.lastIndexOf(mark, limit - 1) + 1);
  const insidePair = (text.codePointAt(limit - 1) ?? 0) > 0xffff;
  return places.find((place) => place > limit / 2) ?? (insidePair ? limit - 1 : limit);
}

/** Unmatched marks take quadratic time, so a huge paragraph is read in pieces. */
class BoundedLexer extends Lexer {
  override inlineTokens(text: string, tokens: Token[] = []): Token[] {
    let rest = text;
    while (rest.length > inlineLimit) {
      const end = breakBefore(rest, inlineLimit);
      super.inlineTokens(rest.slice(0, end), tokens);
      rest = rest.slice(end);
    }
    return super.inlineTokens(rest, tokens);
  }
}

export function parseBlocks(text: string): Token[] {
  try {
    return new BoundedLexer({ gfm: true, breaks: true, tokenizer: new LiteralTokenizer() }).lex(text);
  } catch {
    // Thousands of nested quotes overflow the stack.
    return [{ type: "html", raw: text, text, block: true, pre: false }];
  }
}

/** The lines that make the rest of a parted block the same kind of block. */
function reopening(block: Token | undefined): string {
  if (block?.type === "table") return /^.*\n.*\n/.exec(block.raw)?.[0].slice(0, openLimit / 4) ?? "";
  if (block?.type !== "code") return "";
  const fence = /^ *(`{3,20}|~{3,20})/.exec(block.raw)?.[1];
  const closed = fence && new RegExp(`\\n *${fence}+\\s*$`).test(block.raw);
  return fence && !closed ? `${fence}${/^\S{0,20}/.exec(block.lang ?? "")?.[0]}\n` : "";
}

/**
 * Parses text that only grows, at a cost that does not grow with it. A long block is parted,
 * so the finished text is to be parsed whole.
 */
export class GrowingBlocks {
  private settled: Token[] = [];
  private open = "";
  private consumed = 0;

  update(text: string): Token[] {
    this.open += text.slice(this.consumed).replaceAll("\r", "");
    this.consumed = text.length;
    while (this.open.length > openLimit) this.settleHead();
    const blocks = parseBlocks(this.open);
    return [...this.settled, ...blocks];
  }

  private settleHead() {
    const head = this.open.slice(0, breakBefore(this.open, openLimit));
    const blocks = parseBlocks(head);
    const lastAt = blocks.findLastIndex(({ type }) => type !== "space");
    const last = blocks[lastAt];
    const lastStart = last ? head.lastIndexOf(last.raw.trimEnd()) : 0;
    if (lastAt > 0 && lastStart > 0) {
      this.settled.push(...blocks.slice(0, lastAt));
      this.open = this.open.slice(lastStart);
    } else {
      this.settled.push(...blocks);
      this.open = reopening(last) + this.open.slice(head.length);
    }
  }
}

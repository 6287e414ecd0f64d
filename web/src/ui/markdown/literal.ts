import { Tokenizer } from "marked";

/** After these, a mark is arithmetic or part of a path, as in 2*3*4. */
const operand = /[A-Za-z0-9)\]/*.%]/;
const dunderName = /^__?[a-z][a-z0-9_]*__/;

/** Leaves as text what Markdown would read as marks, where a model seldom means them so. */
export class LiteralTokenizer extends Tokenizer {
  override emStrong(source: string, masked: string, before = "") {
    if (operand.test(before) || dunderName.test(source)) return undefined;
    return super.emStrong(source, masked, before);
  }

  /** One tilde is a range or an "about". */
  override del(...input: Parameters<Tokenizer["del"]>) {
    return input[0].startsWith("~~") ? super.del(...input) : undefined;
  }

  /** A link's definition is a list of sources, which is meant to be read. */
  override def() {
    return undefined;
  }

  /** A table drops the cells that its header has no room for. */
  override table(source: string) {
    const table = super.table(source);
    if (!table) return undefined;
    const cells = [table.header, ...table.rows].flat().map(({ text }) => text);
    const size = (text: string) => text.replace(/[\s|\\:-]/g, "").length;
    return size(cells.join("")) === size(table.raw) ? table : undefined;
  }
}

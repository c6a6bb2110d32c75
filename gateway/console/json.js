const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;
const DEEPEST = 40;

/**
 * JSON with two-space indents, and any other text as it is. Only white space changes:
 * parsing and writing it again would round long numbers and reorder keys.
 */
export function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, DEEPEST))}`;
  const place = (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") {
      depth--;
      return newline() + token;
    }
    if (token === "{" || token === "[" || token === ",") return token + newline();
    if (token === ":") return ": ";
    return token.startsWith('"') ? token : token.replace(/\s/g, "");
  };
  return text.match(TOKEN).map(place).join("");
}

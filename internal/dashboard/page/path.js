// A path may hold any bytes. Here a byte that is not part of UTF-8 is the lone surrogate U+DC00 + byte,
// which no real text has.

const stray = (hex) => String.fromCharCode(0xdc00 + parseInt(hex, 16));
const named = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

// fromAPI reads a path as the API gives it: as it is, or as a quoted Go string.
export function fromAPI(path) {
  if (!path.startsWith('"')) return path;
  return path.slice(1, -1).replace(/\\(x[\da-f]{2}|u[\da-f]{4}|U[\da-f]{8}|.)/g, (_, code) => {
    if (code.length === 1) return named[code] ?? code;
    const number = parseInt(code.slice(1), 16);
    return code[0] === "x" && number >= 0x80 ? stray(code.slice(1)) : String.fromCodePoint(number);
  });
}

// encode percent-encodes the bytes of a path, or of any text.
export function encode(text) {
  return [...String(text)].map((char) => {
    const code = char.codePointAt(0);
    if (code >= 0xd800 && code <= 0xdfff) return `%${((code & 0xff) | 0x80).toString(16)}`;
    return char === "/" ? char : encodeURIComponent(char);
  }).join("");
}

const sequence = /%[cd][\da-f]%[89ab][\da-f]|%e[\da-f](?:%[89ab][\da-f]){2}|%f[0-4](?:%[89ab][\da-f]){3}|%[\da-f]{2}/gi;

// decode undoes encode.
export function decode(text) {
  return text.replace(sequence, (bytes) => {
    try {
      return decodeURIComponent(bytes);
    } catch {
      return bytes.split("%").slice(1).map(stray).join("");
    }
  });
}

// query spells the parameters that have a value. URLSearchParams would lose the stray bytes.
export function query(parameters) {
  const pairs = Object.entries(parameters).filter(([, value]) => value).map(([key, value]) => `${key}=${encode(value)}`);
  return pairs.length ? `?${pairs.join("&")}` : "";
}

export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

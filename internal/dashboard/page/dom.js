// Builds and updates elements. Every string becomes a text node, so nothing from the mds can be markup.

const svgTags = new Set(["svg", "g", "rect", "line", "title"]);

// What draws nothing, or changes how its neighbours are drawn: controls, direction marks, odd spaces,
// and the surrogates that stand for bytes which are not UTF-8 (see path.js).
const unseen = /((?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

function spell(char) {
  const code = char.codePointAt(0);
  const hex = (n, digits) => n.toString(16).padStart(digits, "0");
  if (code >= 0xdc80 && code <= 0xdcff) return `\\x${hex(code - 0xdc00, 2)}`;
  if (code < 0x80) return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[char] ?? `\\x${hex(code, 2)}`;
  return code > 0xffff ? `\\U${hex(code, 8)}` : `\\u${hex(code, 4)}`;
}

// escaped shows a character by its code, in a style that no name can imitate.
export const escaped = (char) => h("span", { class: "escape" }, spell(char));

function nodes(child) {
  if (child === null || child === undefined || child === false) return [];
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child instanceof Node) return [child];
  return String(child).split(unseen).flatMap((part, i) => (i % 2 ? escaped(part) : part ? new Text(part) : []));
}

// h makes an element. An attribute that is false or missing is left out; one such as onclick is a function.
export function h(tag, attributes, ...children) {
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return element;
}

// show makes a parent's children look like the given ones. It keeps the elements that it can, so that a
// refresh takes away neither the focus nor a selection. An element with another id is always replaced.
export function show(parent, ...children) {
  const fresh = nodes(children);
  const old = [...parent.childNodes];
  fresh.forEach((node, i) => {
    if (!old[i]) parent.append(node);
    else if (old[i].nodeName !== node.nodeName || old[i].id !== node.id) old[i].replaceWith(node);
    else if (node instanceof Element) update(old[i], node);
    else if (old[i].data !== node.data) old[i].data = node.data;
  });
  for (const node of old.slice(fresh.length)) node.remove();
}

function update(element, like) {
  for (const name of element.getAttributeNames()) {
    if (name !== "open" && !like.hasAttribute(name)) element.removeAttribute(name); // the user opens <details>
  }
  for (const { name, value } of like.attributes) {
    if (element.getAttribute(name) === value) continue;
    element.setAttribute(name, value);
    if (name === "value" && element.value !== value) element.value = value;
  }
  for (const event of ["onclick", "oninput", "onsubmit"]) element[event] = like[event];
  show(element, [...like.childNodes]);
}

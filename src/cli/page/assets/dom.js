// Makes elements. Text only ever becomes text nodes, so no path, tag or symbol can be markup.

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function make(name, attributes = {}, ...children) {
  const element = document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page lacks #${id}`);
  return element;
}

/**
 * @param {string} label
 * @param {() => void} act
 */
export function button(label, act) {
  const element = make("button", { type: "button" }, label);
  element.addEventListener("click", act);
  return element;
}

/**
 * Fills `host` with buttons of which one is pressed. A single choice is hidden.
 * @param {HTMLElement} host
 * @param {string[]} labels
 * @param {(index: number) => void} choose
 */
export function choices(host, labels, choose, first = 0) {
  const press = (/** @type {number} */ chosen) =>
    buttons.forEach((one, index) => one.setAttribute("aria-pressed", String(index === chosen)));
  const buttons = labels.map((label, index) =>
    button(label, () => {
      press(index);
      choose(index);
    }),
  );
  press(first);
  host.append(...buttons);
  host.hidden = labels.length < 2;
}

/**
 * One of a list to choose from, in which a browser would collapse ordinary spaces.
 * @param {string} label
 */
export const option = (label) => make("option", {}, label.replaceAll(" ", "\u00a0"));

/**
 * Text as a search compares it: in one case and one Unicode form, and without accents.
 * @param {string} text
 */
export const searchable = (text) =>
  text.normalize("NFKD").toLowerCase().toUpperCase().replace(/\p{M}/gu, "");

/**
 * Calls `act` with the searchable form of what is typed into a search box.
 * @param {string} id
 * @param {(query: string) => void} act
 */
export function onSearch(id, act) {
  const input = /** @type {HTMLInputElement} */ (byId(id));
  input.addEventListener("input", () => {
    // A page that got shorter would scroll under the reader's hands.
    document.body.style.minHeight = input.value ? `${document.body.offsetHeight}px` : "";
    act(searchable(input.value.trim()));
  });
}

/**
 * A square in one of the style sheet's colours.
 * @param {string} colour
 */
export function swatch(colour) {
  const element = make("i", { class: "swatch" });
  element.style.background = `var(--${colour})`;
  return element;
}

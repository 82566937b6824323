// @ts-check
// Builds elements. A string always becomes a text node, so no name in a report is ever read as markup.

/** @param {Content[]} children */
const present = (children) => /** @type {(Node | string)[]} */ (children.filter(Boolean));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Content[]} children
 */
function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {Content[]} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...present(children));
  return made;
}

/** @param {Element} parent @param {Content[]} children */
const fill = (parent, ...children) => parent.replaceChildren(...present(children));

/** @param {Word} word */
const mark = (word) => word.text !== "" && element("b", `mark ${word.tone}`, word.text);

/** @param {string} text @param {() => void} act */
const button = (text, act) => Object.assign(element("button", "", text), { onclick: act });

/** @param {number} number @param {string} noun @param {string} rest Where to find them. */
const leftOut = (number, noun, rest = "--format json has all") =>
  number > 0 && element("p", "note", `${count(number, noun)} left out to keep this file small; ${rest}.`);

/**
 * A box whose words must all occur in a text, in any order and case.
 * @param {string} label
 * @param {(matches: (text: string) => boolean) => void} apply
 */
function filterBox(label, apply) {
  const box = Object.assign(element("input"), { type: "search", placeholder: label, ariaLabel: label });
  box.oninput = () => {
    const words = box.value.toLowerCase().split(/\s+/);
    apply((text) => words.every((word) => text.toLowerCase().includes(word)));
  };
  return box;
}

/** Paper has no buttons, so a list prints up to this many pages of itself. */
const PRINTED_PAGES = 20;

/**
 * Shows the start of a list, and more of it when asked.
 * @template T
 * @param {Element} parent
 * @param {number} page
 * @param {(item: T) => Node} draw
 */
function pager(parent, page, draw) {
  /** @type {T[]} */
  let items = [];
  let wanted = page;
  const foot = element("p", "more");
  const show = (most = wanted) => {
    while (parent.children.length > most) parent.lastChild?.remove();
    parent.append(...items.slice(parent.children.length, most).map(draw));
    const more = button("Show more", () => show((wanted *= 4)));
    if (items.length > most) fill(foot, `${grouped(most)} of ${grouped(items.length)}`, more);
    else fill(foot, items.length === 0 && "Nothing matches.");
  };
  addEventListener("beforeprint", () => show(Math.max(wanted, page * PRINTED_PAGES)));
  addEventListener("afterprint", () => show());
  /** @param {T[]} list */
  const set = (list) => {
    items = list;
    parent.replaceChildren();
    show();
  };
  return { foot, set };
}

/**
 * A box that is drawn once its width is known, and again when that changes.
 * @param {(width: number) => Content} draw
 */
function fitted(draw) {
  const box = element("div", "fitted");
  let drawnAt = 0;
  const redraw = () => fill(box, draw((drawnAt = box.clientWidth || 480)));
  new ResizeObserver(() => {
    // Drawing changes the height, which an observer may not do while it is being told.
    if (box.clientWidth > 0 && box.clientWidth !== drawnAt) requestAnimationFrame(redraw);
  }).observe(box);
  // The first drawing cannot wait for a frame, since printing has none.
  queueMicrotask(redraw);
  return box;
}

const tip = element("div", "tip");
tip.hidden = true;
document.body.append(tip);
addEventListener("scroll", () => (tip.hidden = true), { passive: true });

/**
 * Shows what `describe` says of the place under the pointer or finger.
 * @param {HTMLElement | SVGElement} target
 * @param {(x: number, y: number, event: PointerEvent) => Content[] | undefined} describe
 */
function hover(target, describe) {
  target.onpointermove = target.onpointerdown = (event) => {
    const box = target.getBoundingClientRect();
    const content = describe(event.clientX - box.left, event.clientY - box.top, event);
    tip.hidden = !content;
    if (!content) return;
    fill(tip, ...content);
    const [x, y] = [event.clientX + 14, event.clientY + 14];
    tip.style.left = `${Math.max(4, Math.min(x, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
    tip.style.top = `${y + tip.offsetHeight > innerHeight ? y - 28 - tip.offsetHeight : y}px`;
  };
  target.onpointerleave = (event) => (tip.hidden ||= event.pointerType !== "touch");
}

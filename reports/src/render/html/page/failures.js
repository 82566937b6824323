// @ts-check
// Each failure, with its command and its output.

const PAGE_FAILURES = 10;

/** @param {Failure} failure @param {boolean} isOpen */
function failureView({ word, title, reason, texts, source }, isOpen) {
  const logs = texts.map(([heading, text]) => ({ heading, log: element("pre", "", text) }));
  const view = element(
    "details",
    "failure",
    element("summary", "", mark(word), " ", element("b", "", title), " ", element("span", "note", reason)),
    ...logs.flatMap(({ heading, log }) => [element("h4", "", heading), log]),
    element("p", "note", "In the store: ", element("code", "", source)),
  );
  // What went wrong is mostly at the end.
  view.ontoggle = () => logs.forEach(({ log }) => (log.scrollTop = log.scrollHeight));
  view.open = isOpen;
  return view;
}

/** @param {Kept<Failure>} failures @returns {Content[]} */
function failureViews({ items, left_out }) {
  const rest = leftOut(left_out, "failure", "fleetctl logs --failed has all");
  if (items.length === 0) return [rest];
  const list = element("div");
  const pages = pager(list, PAGE_FAILURES, (/** @type {Failure} */ failure) =>
    failureView(failure, failure === items[0]),
  );
  pages.set(items);
  const filter = filterBox(`Search ${count(items.length, "failure")}`, (matches) =>
    pages.set(items.filter((failure) => matches([failure.title, failure.reason, ...failure.texts.flat()].join(" ")))),
  );
  return [items.length >= LEAST_ROWS_TO_FILTER && element("div", "tools", filter), list, pages.foot, rest];
}

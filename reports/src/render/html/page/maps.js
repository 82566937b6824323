// @ts-check
// One figure over the fleet: devices by hosts, or hosts by hosts.

const MOST_LABELLED_ROWS = 40;
/** Of a fleet too large to label. */
const WORST_ROWS = 12;
/** Of a fleet's devices, each with a square of its own. */
const MOST_TILES = 6000;
const FIRST_MAPS = 4;

/** @param {FleetMap} map @param {string[]} hosts @returns {Layout} */
function layoutOf(map, hosts) {
  const { grid, links, median, values } = map;
  const ends = links?.ends.map(([host, device]) => `${hosts[host]} ${device}`.trim()) ?? [];
  const inOrder = (/** @type {string[]} */ names) => {
    const order = [...names.keys()].sort((a, b) => byName(names[a], names[b]));
    const place = Array(names.length);
    order.forEach((index, position) => (place[index] = position));
    return { names: order.map((index) => names[index]), place };
  };
  const rows = inOrder(grid?.hosts.flatMap(([first, count]) => hosts.slice(first, first + count)) ?? ends);
  const columns = grid ? inOrder(grid.columns) : rows;
  const named = new Set(map.named);
  // No more digits than the map holds, or than a sensor gives.
  const isWhole = map.unit === "°C" || map.unit === "W";
  const format = (/** @type {number} */ value) =>
    isWhole ? value.toFixed(0) : formatValue(value, values.exact ? 4 : 3);
  /** @type {Spot[]} */
  const spots = [];
  (values.exact ?? values.thousandths ?? []).forEach((held, index) => {
    if (held === null) return;
    const value = values.exact ? held : median * (1 + held / 1000);
    const [row, column] = links?.pairs[index] ?? [
      Math.floor(index / columns.names.length),
      index % columns.names.length,
    ];
    const gain = ((value - median) / Math.abs(median) || 0) * (map.better === "lower" ? -1 : 1);
    spots.push({ row: rows.place[row], column: columns.place[column], value, gain, isNamed: named.has(index) });
  });
  /** @param {Spot & {from?: Spot}} shown */
  const describe = (shown) => {
    const { row, column, value, isNamed } = shown.from ?? shown;
    const distance =
      median !== 0 &&
      element("span", "note", ` ${formatChange((value - median) / Math.abs(median))} against the median`);
    return [
      element("b", "", `${rows.names[row]}${links ? " → " : " "}${columns.names[column]}`),
      element("p", "", `${values.exact ? "" : "about "}${format(value)} ${map.unit}`, distance),
      isNamed && element("p", "note", "Named in a finding"),
    ];
  };
  if (links) {
    // A pair that was measured one way fills both halves, so that a bad host is one whole line.
    const measured = new Set(spots.map((spot) => spot.row * ends.length + spot.column));
    for (const from of spots.filter((spot) => !measured.has(spot.column * ends.length + spot.row))) {
      spots.push(Object.assign({ from }, from, { row: from.column, column: from.row }));
    }
  }
  return { rows: rows.names, columns: columns.names, spots, describe, format, isJudged: map.better !== "none" };
}

/** Each row's spot that lies furthest behind. @param {Layout} layout */
function worstSpots(layout) {
  /** @type {Spot[]} */
  const worst = [];
  for (const spot of layout.spots) if (!worst[spot.row] || spot.gain < worst[spot.row].gain) worst[spot.row] = spot;
  return worst;
}

/** @param {Layout} layout @param {boolean} isLinks @param {number} width */
function overview(layout, isLinks, width) {
  const size = layout.rows.length;
  const side = Math.floor(Math.min(width, 640) / size);
  if (isLinks && side >= 2 && layout.spots.length > 2 * size) {
    const tiles = Array(size * size);
    for (const spot of layout.spots) tiles[spot.row * size + spot.column] = spot;
    const caption = `${layout.rows[0]} to ${layout.rows[size - 1]}, down and across`;
    return element("div", "", element("p", "note", caption), tileCanvas(layout, tiles, size, side));
  }
  const depth = layout.columns.length + 1;
  if (!isLinks && depth > 2 && size * depth <= MOST_TILES) {
    // The hosts wrap into bands, with an empty line between two.
    const tile = Math.min(18, Math.floor(Math.sqrt((width * 380) / (size * depth))));
    const across = Math.floor(width / tile);
    const tiles = Array((Math.ceil(size / across) * depth - 1) * across);
    for (const spot of layout.spots)
      tiles[(Math.floor(spot.row / across) * depth + spot.column) * across + (spot.row % across)] = spot;
    const caption = `${count(size, "host")} across, by name; ${count(depth - 1, "device")} down`;
    return element("div", "", element("p", "note", caption), tileCanvas(layout, tiles, across, tile));
  }
  const tile = Math.max(3, Math.min(18, Math.floor(Math.sqrt((width * 380) / size))));
  const part = isLinks ? ", with its worst link" : layout.columns.length > 1 ? ", with its worst device" : "";
  const caption = `${count(size, isLinks ? "end" : "host")} by name, each a square${part}`;
  return element(
    "div",
    "",
    element("p", "note", caption),
    tileCanvas(layout, worstSpots(layout), Math.floor(width / tile), tile),
  );
}

/** A bad host is the worst link of all the others, and would crowd out the next fault. @param {Spot[]} links */
function apart(links) {
  const listed = new Set();
  return links.filter(({ row, column }) => !listed.has(row) && !listed.has(column) && listed.add(row).add(column));
}

/** The rows that lie furthest behind, or those that the reader asks for. @param {Layout} layout @param {FleetMap} map */
function closeUp(layout, map) {
  const worst = (map.links ? layout.spots : worstSpots(layout)).toSorted((a, b) => a.gain - b.gain);
  const box = element("div");
  /** @param {(text: string) => boolean} matches */
  const show = (matches) => {
    const isWanted = layout.rows.map(matches);
    const found = worst.filter((spot) => isWanted[spot.row]);
    const spots = (map.links && isWanted.every(Boolean) ? apart(found) : found).slice(0, WORST_ROWS);
    if (spots.length === 0) return fill(box, element("p", "note", "Nothing matches."));
    if (map.grid)
      return fill(
        box,
        labelledGrid(
          layout,
          spots.map((spot) => spot.row),
        ),
      );
    const rows = spots.map((spot) => `${layout.rows[spot.row]} ↔ ${layout.columns[spot.column]}`);
    const listed = spots.map((spot, row) => ({ ...spot, row, column: 0 }));
    const describe = (/** @type {Spot} */ spot) => layout.describe(spots[spot.row]);
    fill(box, labelledGrid({ ...layout, rows, columns: [map.unit], spots: listed, describe }, [...rows.keys()]));
  };
  show(() => true);
  const which = layout.isJudged ? "Furthest behind" : "Lowest";
  const heading = element("p", "note", map.links ? `${which}, each end once` : which);
  return element("div", "close-up", element("div", "tools", heading, filterBox("Find a host", show)), box);
}

/** @param {FleetMap} map @param {string[]} hosts */
function mapFigure(map, hosts) {
  const layout = layoutOf(map, hosts);
  const views =
    layout.rows.length <= MOST_LABELLED_ROWS
      ? [labelledGrid(layout, [...layout.rows.keys()])]
      : [fitted((width) => overview(layout, Boolean(map.links), width)), closeUp(layout, map)];
  const facts = [
    map.subtitle,
    `median ${formatValue(map.median)}`,
    map.values.thousandths && "held to 0.1% of the median",
  ];
  const ends = { higher: ["lower", "higher"], lower: ["higher", "lower"], none: ["lower", "higher"] }[map.better];
  return element(
    "figure",
    "map",
    element("figcaption", "", element("h3", "", map.title), element("p", "note", facts.filter(Boolean).join(" · "))),
    element("div", "views", ...views),
    shadeKey(layout.isJudged, ends, map.named.length > 0),
  );
}

/** The first few of `maps`, or the one that the reader picks. @param {FleetMap[]} maps @param {string[]} hosts @returns {Content[]} */
function mapPicker(maps, hosts) {
  if (maps.length === 0) return [];
  const shown = element("div", "maps");
  const choice = Object.assign(element("select"), { ariaLabel: "Figure to map" });
  const most = hosts.length > MOST_LABELLED_ROWS ? FIRST_MAPS / 2 : FIRST_MAPS;
  const isAmbiguous = new Set(maps.map((map) => map.title)).size < maps.length;
  const nameOf = (/** @type {FleetMap} */ map) => (isAmbiguous ? `${map.title} · ${map.subtitle}` : map.title);
  /** @param {(text: string) => boolean} matches */
  const offer = (matches) => {
    const found = maps.filter((map) => matches(nameOf(map)));
    const show = () => {
      const picked = choice.selectedIndex > 0 ? [found[choice.selectedIndex - 1]] : found.slice(0, most);
      fill(
        shown,
        ...picked.map((map) => mapFigure(map, hosts)),
        found.length === 0 && element("p", "note", "Nothing matches."),
      );
    };
    const first = found.length > most ? `The first ${most} of ${found.length} maps` : count(found.length, "map");
    fill(choice, ...[first, ...found.map(nameOf)].map((name) => new Option(name)));
    choice.onchange = show;
    show();
  };
  offer(() => true);
  return [
    maps.length > most && element("div", "tools", choice, maps.length > 12 && filterBox("Filter maps", offer)),
    shown,
  ];
}

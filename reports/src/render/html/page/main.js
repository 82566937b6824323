// @ts-check
// Puts the sections on the page, and looks after the theme and printing.

/** @type {Data} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const root = document.documentElement;

/** A section with nothing to show is left out. @param {string} title @param {Content[]} content */
function section(title, ...content) {
  if (present(content).length === 0) return;
  const id = title.toLowerCase().replaceAll(" ", "-");
  document
    .querySelector("main")
    ?.append(Object.assign(element("section", "", element("h2", "", title), ...content), { id }));
  document.querySelector("nav")?.append(Object.assign(element("a", "", title), { href: `#${id}` }));
}

/** @param {boolean} isDark */
function setTheme(isDark) {
  root.classList.toggle("dark", isDark);
  root.classList.toggle("light", !isDark);
  repaint();
}

const darkness = matchMedia("(prefers-color-scheme: dark)");
darkness.onchange = repaint;

const { hosts, maps } = data.maps;
const [links, grids] = [maps.items.filter((map) => map.links), maps.items.filter((map) => map.grid)];
const order = "those that findings name were kept first, then the most uneven, and fleetctl export has every figure";
const mapsLeftOut = leftOut(maps.left_out, "map", order);
const sensors = data.telemetry.maps;

// What the verdict rests on comes first: the charts of a comparison or a history, else the failures and the maps.
const chartsLead = data.charts.items.some((chart) => chart.word.text !== "");
const charts = () => section(data.charts.items[0]?.runs.length ? "Over runs" : "By size", ...lineCharts(data.charts));

section("Intervals", ...data.intervals.items.map(intervalChart), leftOut(data.intervals.left_out, "chart"));
if (chartsLead) charts();
section("Failures", ...failureViews(data.failures));
section("Links", ...mapPicker(links, hosts), grids.length === 0 && mapsLeftOut);
section("Hosts and devices", ...mapPicker(grids, hosts), grids.length > 0 && mapsLeftOut);
if (!chartsLead) charts();
section("Findings", ...tableViews(data.findings));
section("Builds", ...tableViews(data.builds));
section(
  "Telemetry",
  ...mapPicker(sensors.maps.items, sensors.hosts),
  leftOut(sensors.maps.left_out, "map", "fleetctl export --telemetry has all"),
  ...tableViews(data.telemetry.tables),
);
section("Figures", ...tableViews(data.figures));
section("Set-up", ...tableViews(data.setup));
document
  .querySelector("nav")
  ?.append(button("Light / dark", () => setTheme(getComputedStyle(root).colorScheme !== "dark")));

addEventListener("beforeprint", () => {
  const theme = root.className;
  const folded = [...document.querySelectorAll("details")].filter((details) => !details.open);
  for (const details of folded) details.open = true;
  setTheme(false);
  const restore = () => {
    for (const details of folded) details.open = false;
    root.className = theme;
    repaint();
  };
  addEventListener("afterprint", restore, { once: true });
});

// What the Rust side embeds in the page. The scripts share one scope, in the order that mod.rs gives.
// Check them with: tsc --allowJs --strict --noEmit --target es2023 *.ts *.js

type Tone = "plain" | "good" | "bad" | "doubtful" | "quiet";
type Word = { text: string; tone: Tone };
type Kept<T> = { items: T[]; left_out: number };
type Content = Node | string | null | undefined | false;

type Entry = string | [text: string, tone: Tone];
type Table = { title: string; headings: string[]; legend: string; rows: Kept<Entry[]> };

type Point = [x: number, y: number, low: number | null, high: number | null, word: Word | null];
type Line = { name: string; points: Point[] };
type Chart = {
  title: string;
  subtitle: string;
  unit: string;
  band: string;
  lines: Line[];
  changes: Line[];
  threshold: number;
  runs: string[];
  word: Word;
};
type Interval = { name: string; change: number | null; low: number | null; high: number | null; word: Word };
type Intervals = { title: string; threshold: number; rows: Interval[]; left_out: number };

type FleetMap = {
  title: string;
  subtitle: string;
  unit: string;
  better: "higher" | "lower" | "none";
  median: number;
  grid?: { hosts: [first: number, count: number][]; columns: string[] };
  links?: { ends: [host: number, device: string][]; pairs: [number, number][] };
  values: { exact?: (number | null)[]; thousandths?: (number | null)[] };
  named: number[];
};
type Atlas = { hosts: string[]; maps: Kept<FleetMap> };

type Failure = { word: Word; title: string; reason: string; texts: [heading: string, text: string][]; source: string };

type Data = {
  findings: Kept<Table>;
  charts: Kept<Chart>;
  intervals: Kept<Intervals>;
  maps: Atlas;
  failures: Kept<Failure>;
  builds: Kept<Table>;
  telemetry: { maps: Atlas; tables: Kept<Table> };
  figures: Kept<Table>;
  setup: Kept<Table>;
};

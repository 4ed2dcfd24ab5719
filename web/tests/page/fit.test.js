// Everything fits a window of 1024 pixels.
import assert from "node:assert/strict";
import { named } from "../browser.js";
import { assertAddress, assertShows, panel, plotted, resultOf, testReport } from "./reports.js";

const narrow = 1024;

/** Runs in the page. An element's own box, or the box around it that does not scroll, must hold its text. */
const textIfCut = (element) =>
  element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0 ? element.textContent : null;

for (const name of ["detector", "faulty", "artifacts", "devices", "repaired", "later", "bare", "format-1"]) {
  testReport(
    "every tab opens, cuts nothing off, and explains what it lacks",
    name,
    async (reader) => {
      for (const tab of await reader.texts("[role=tab]")) {
        await reader.tab(tab);
        const [text] = await reader.texts(panel);
        assert.ok(text.length > 60, `${tab} says only: ${text}`);
        assert.doesNotMatch(text, /\bnull\b|\[object|NaN(%| dB| [µm]s)|undefined (dB|[µm]s)|-0\.0 dB|cannot be drawn/);
        const cut = await reader.each("html, .card, .tile, .details, dd, th, th button, td, .toolbar", textIfCut);
        assert.deepEqual(cut.filter(Boolean), [], tab);
      }
    },
    narrow,
  );
}

testReport(
  "names stay distinct and in view",
  "detector#tab=accuracy&columns=all&tensors.sort=Tensor&tensors.filter=p3",
  async (reader) => {
    const cells = await reader.each("tbody .of-name", (cell) => [cell.textContent, cell.title]);
    assert.ok(cells.length > 20 && cells.some(([shown, whole]) => shown !== whole));
    assert.equal(new Set(cells.map(([shown]) => shown)).size, cells.length);
    const [[overflow, offset]] = await reader.each(".table", (table) => {
      table.scrollLeft = table.scrollWidth;
      return [
        table.scrollLeft,
        table.querySelector("tbody .of-name").getBoundingClientRect().left - table.getBoundingClientRect().left,
      ];
    });
    assert.ok(overflow > 100 && Math.abs(offset) < 3, `${overflow} ${offset}`);
  },
  narrow,
);

testReport(
  "the main columns, with their badges and the sort arrow, need no scrolling",
  "detector#tab=accuracy&tensors.sort=-Own SQNR (dB)",
  async (reader) => {
    const frame = await reader.rectangle(".table");
    assert.ok((await reader.rectangle("th", "Status")).right <= frame.right);
  },
  narrow,
);

testReport(
  "the CPU's row is in view, and the zoom buttons cover no node",
  "gcrn#tab=subgraphs",
  async (reader) => {
    await assertShows(`${named("Subgraphs")} tbody tr:first-child`, "CPU");
    const [[drawing, buttons]] = await reader.each(".graph", (graph) =>
      [".viewport", ".zoom"].map((part) => graph.querySelector(part).getBoundingClientRect().toJSON()),
    );
    assert.ok(buttons.top >= drawing.bottom);
  },
  narrow,
);

testReport(
  "layers without connections are a list, coloured by the vendor's cosine",
  "log#tab=subgraphs",
  async (reader, name) => {
    const cosines = resultOf(name).layers.map(({ attributes }) => Number(attributes.vendor_cosine) || null);
    assert.deepEqual(await reader.texts(".drawing"), []);
    const painted = await reader.each(".graph tbody .painted", (cell) => [
      Number(cell.textContent) || null,
      getComputedStyle(cell).backgroundColor,
    ]);
    assert.deepEqual(
      painted.map(([cosine]) => cosine),
      cosines.slice(0, painted.length),
    );
    assert.ok(new Set(painted.map(([, colour]) => colour)).size > 2);
    await reader.press(".graph table", "End");
    await assertAddress("layer", resultOf(name).layers.at(-1).name);
    await reader.tab("Accuracy");
    assert.deepEqual((await plotted(named("The vendor's cosine"))).Cosine, cosines);
  },
  narrow,
);

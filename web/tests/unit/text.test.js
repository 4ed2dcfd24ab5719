// Figures, names, addresses and tables as text.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  isSwitchedOn,
  packNumbers,
  packSwitches,
  parseAddress,
  selecting,
  selectionIn,
  toAddress,
  unpackNumbers,
} from "../../src/data/address.ts";
import { csvFileName, toCsv } from "../../src/data/csv.ts";
import { encodingRange } from "../../src/data/encoding.ts";
import * as format from "../../src/data/format.ts";
import { Shortener } from "../../src/data/names.ts";
import { filtered, sorted } from "../../src/data/rows.ts";

test("figures keep their meaning when rounded", () => {
  assert.deepEqual([-0.04, -0.06, null].map(format.decibels), ["0.0 dB", "-0.1 dB", "–"]);
  assert.deepEqual([0, 1e-5, 0.99999, 1].map(format.percent), ["0.0%", "<0.1%", ">99.9%", "100.0%"]);
  assert.deepEqual(
    [0, 1.234567e-5, 12.34567, 9754.2].map((value) => format.number(value)),
    ["0", "1.23e-5", "12.35", "9,754"],
  );
  assert.deepEqual([0.5, 1500, 2e6].map(format.duration), ["500 ns", "1.5 ms", "2 s"]);
  assert.deepEqual([[], [1, -1, 3]].map(format.shape), ["scalar", "1×?×3"]);
  assert.deepEqual(format.extent([null, 3, Number.NaN, -1]), [-1, 3]);
});

test("an encoding's range covers all its scales", () => {
  assert.deepEqual(encodingRange({ dtype: "uint8", scale: [0.5], zero_point: [10] }), [-5, 122.5]);
  assert.deepEqual(encodingRange({ dtype: "int4", scale: [1, 2] }), [-16, 14]);
  assert.equal(encodingRange({ dtype: "bfloat16" }), undefined);
});

test("names lose what they share and stay distinct", () => {
  const tails = ["cv1/conv/Conv_output_0", "cv1/act/Mul_output_0", "cv2/conv/Conv_output_0", "cv2/act/Mul_output_0"];
  const names = [3, 4, 5].flatMap((stage) => tails.map((tail) => `StatefulPartitionedCall/model/p${stage}/${tail}`));
  const shortener = new Shortener([...names, "images"]);
  assert.equal(shortener.of(names[0], 24), "…p3/cv1/conv/Conv_outpu…");
  assert.equal(shortener.of("images", 24), "images");
  for (const most of [1, 12, 24, 40]) {
    assert.equal(new Set(names.map((name) => shortener.of(name, most))).size, names.length);
    assert.ok(names.every((name) => shortener.within(name, most + 1).length <= most + 1));
  }
  assert.ok(new Shortener(["😀".repeat(30)]).of("😀".repeat(30), 8).isWellFormed());
});

test("an address gives back any text", () => {
  const fields = { tensor: "a&b=c #é/%20+", "tensors.filter": "x y" };
  assert.deepEqual(parseAddress(toAddress({ ...fields, empty: "", gone: undefined })), fields);
  const selection = { kind: "layer", name: "conv", reader: undefined };
  assert.deepEqual(selectionIn({ tensor: "old", reader: "old", ...selecting(selection) }), selection);
  assert.deepEqual(unpackNumbers(packNumbers([-1.5, 2e-9, 3]), 3), [-1.5, 2e-9, 3]);
  for (const text of ["1_2", "1_x_3", "", undefined]) assert.equal(unpackNumbers(text, 3), undefined);
  const switches = Array.from({ length: 11 }, (_, at) => at % 3 === 0);
  assert.deepEqual(
    switches.map((_, at) => isSwitchedOn(packSwitches(switches), at)),
    switches,
  );
});

test("a CSV cell is empty only for a missing figure", () => {
  assert.equal(toCsv([[Number.NaN, Infinity, -Infinity, -1.5, null, undefined, 0]]), "NaN,inf,-inf,-1.5,,,0\r\n");
  assert.equal(toCsv([["=A1", 'a,"b"', "two\nlines"]]), `'=A1,"a,""b""","two\nlines"\r\n`);
  assert.equal(csvFileName("Time: target", "../a/b"), "Time_target-.._a_b.csv");
});

test("rows sort with NaN first and gaps last, and filter by every word", () => {
  const cells = [2, null, Infinity, Number.NaN, -1];
  assert.deepEqual(
    sorted(cells, (cell) => cell, false),
    [Number.NaN, -1, 2, Infinity, null],
  );
  assert.deepEqual(
    sorted(cells, (cell) => cell, true),
    [Number.NaN, Infinity, 2, -1, null],
  );
  assert.deepEqual(sorted(["c10", "c9"], String, false), ["c9", "c10"]);
  assert.deepEqual(filtered(["p3 Conv", "p3 Mul", "p4 Conv"], String, " conv  P3"), ["p3 Conv"]);
});

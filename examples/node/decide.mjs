// node decide.mjs model.onnx rows.csv
// Prints each row's decision, probabilities and expected cost as a line of JSON.
import { readFileSync } from "node:fs";
import { parse } from "csv-parse/sync";
import * as ort from "onnxruntime-web"; // onnxruntime-node has the same interface.

const GAPS = new Set(["", "?", "#N/A", "\\N"]);
const DATE = /^(\d{4}-\d\d-\d\d)(?:[T ]([\d:.]+))?(Z|[-+]\d\d:\d\d)?$/;
const TIME_OF_DAY = /^\d\d:\d\d(:[\d.]+)?$/;

// A time without an offset is read as if it were UTC, never in this machine's zone. That suits a
// model fitted on such times; one fitted on times with offsets needs them here too.
function asDouble(cell, column) {
  if (GAPS.has(cell)) return NaN;
  const [, day, time = "00:00", offset = "Z"] = cell.match(DATE) ?? [];
  let value = Number(cell);
  if (day) value = Date.parse(`${day}T${time}${offset}`) / 1000;
  if (TIME_OF_DAY.test(cell)) value = Date.parse(`1970-01-01T${cell}Z`) / 1000;
  if (Number.isNaN(value)) throw new Error(`${column}: "${cell}" is no number, date or time.`);
  return value;
}

function asTensor(rows, { name, type }) {
  if (rows.length && !(name in rows[0])) throw new Error(`The table has no column ${name}.`);
  const cells = rows.map((row) => row[name].trim());
  return type === "string"
    ? new ort.Tensor(type, cells.map((cell) => (GAPS.has(cell) ? "" : cell)))
    : new ort.Tensor(type, Float64Array.from(cells, (cell) => asDouble(cell, name)));
}

const [graph, table] = process.argv.slice(2);
const session = await ort.InferenceSession.create(readFileSync(graph));
const rows = parse(readFileSync(table), { columns: true, bom: true, skip_empty_lines: true });

const feeds = session.inputMetadata.map((input) => [input.name, asTensor(rows, input)]);
const { decision, probabilities, expected_cost } = await session.run(Object.fromEntries(feeds));

const classes = probabilities.dims[1];
for (let row = 0; row < rows.length; row++) {
  const answer = {
    decision: decision.data[row],
    probabilities: [...probabilities.data.subarray(row * classes, (row + 1) * classes)],
    expected_cost: expected_cost.data[row],
  };
  console.log(JSON.stringify(answer));
}

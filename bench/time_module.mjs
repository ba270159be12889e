// node time_module.mjs LOADER THREADS: prints the median milliseconds of a call on the inputs in JSON.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { default: load } = await import(pathToFileURL(process.argv[2]));
const model = await load({ threads: Number(process.argv[3]) });
const inputs = Object.fromEntries(Object.entries(JSON.parse(readFileSync(0, "utf8"))).map(([name, [type, dims, numbers]]) =>
  [name, { data: type === "int64" ? BigInt64Array.from(numbers, BigInt) : Float32Array.from(numbers), dims }]));

async function timesOver(milliseconds) {
  const times = [];
  for (const end = performance.now() + milliseconds; times.length < 3 || performance.now() < end;) {
    const start = performance.now();
    await model.run(inputs);
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b);
}

// The engine optimises the code during the first calls.
await timesOver(700);
const times = await timesOver(400);
console.log(times[times.length >> 1]);

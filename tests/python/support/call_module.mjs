// node call_module.mjs LOADER: runs a model on inputs in JSON, and prints its outputs or its error so.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { default: load } = await import(pathToFileURL(process.argv[2]));
const model = await load({ threads: 2 });
const inputs = JSON.parse(readFileSync(0, "utf8")).map(([name, array, dims, bytes]) => [
  name,
  { data: new globalThis[array](Uint8Array.from(Buffer.from(bytes, "base64")).buffer), dims },
]);
const encoded = ([name, { data, dims }]) => [name, dims, Buffer.from(data.buffer).toString("base64")];
const reply = await model.run(Object.fromEntries(inputs)).then(x => Object.entries(x).map(encoded), error => error.message);
console.log(JSON.stringify(reply));

// Written by Ingot. It loads one compiled model, in a browser, a worker or Node.

const FORMAT_VERSION = 1;
/** A module starts with these bytes, and then with six numbers that tell where its parts are. */
const SIGNATURE = "\0asm\x01\0\0\0\0\x1e\x05ingot";
/** The next section holds a hash of the module's code and weights. */
const DIGEST_SECTION = "\0\x2d\x0cingot.digest";
const DIGEST = "MODULE_DIGEST";
const SHARED_FLAG = 2;
const MOST_PAGES = 65536;
const MOST_DEFAULT_THREADS = 8;
const IN_NODE = Boolean(globalThis.process?.versions?.node);
const TENSOR = { bytes: 40, data: 0, device: 4, ndim: 12, dtype: 16, shape: 20 };
const [INT, UINT, FLOAT, COMPLEX] = [0, 1, 2, 5];
const CPU = 1;
const ARRAYS = [
  [Float32Array, FLOAT, 32], [Float64Array, FLOAT, 64],
  [Int8Array, INT, 8], [Int16Array, INT, 16], [Int32Array, INT, 32], [BigInt64Array, INT, 64],
  [Uint8Array, UINT, 8], [Uint16Array, UINT, 16], [Uint32Array, UINT, 32], [BigUint64Array, UINT, 64],
];

/** A type that has no array of its own comes as its bits, or as the parts of complex numbers. */
function arrayFor(code, bits) {
  if (code === COMPLEX) return arrayFor(FLOAT, bits / 2);
  const found = ARRAYS.find(row => row[1] === code && row[2] === bits);
  return found ? found[0] : arrayFor(code === INT ? INT : UINT, Math.max(bits, 8));
}

const partsOf = code => (code === COMPLEX ? 2 : 1);
const product = dims => dims.reduce((a, b) => a * b, 1);
const bytesOf = array => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
const hexOf = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join("");
const overlap = (a, b) => a.buffer === b.buffer && a.byteOffset < b.byteOffset + b.byteLength && b.byteOffset < a.byteOffset + a.byteLength;
const listNames = items => items.map(({ name }) => `'${name}'`).join(", ") || "none";

async function openStream(source) {
  if (IN_NODE && (typeof source === "string" || source instanceof URL) && /^file:/.test(source)) source = (await nodeModule("url")).fileURLToPath(source);
  if (typeof source === "string" && IN_NODE && !/^https?:/.test(source)) {
    return (await nodeModule("fs")).createReadStream(source, { highWaterMark: 1 << 20 })[Symbol.asyncIterator]();
  }
  const response = typeof source === "string" || source instanceof URL ? await fetch(source)
    : source instanceof Response ? source : new Response(source);
  if (!response.ok) throw new Error(`can't fetch ${response.url}: the status is ${response.status}`);
  const reader = response.body.getReader();
  return { next: () => reader.read(), return: () => reader.cancel() };
}

/** Bundlers leave alone a name that is computed. */
const nodeModule = name => import(/* webpackIgnore: true */ /* @vite-ignore */ `node:${name}`);

/** Gives a function that fills an array with the stream's next bytes. */
function fillerOf(stream) {
  let rest = new Uint8Array();
  return async target => {
    for (let filled = 0; filled < target.length;) {
      if (rest.length === 0) rest = (await stream.next()).value;
      if (!rest) throw new Error("the model's file is truncated; copy or compile it again");
      const piece = rest.subarray(0, target.length - filled);
      target.set(piece, filled);
      filled += piece.length;
      rest = rest.subarray(piece.length);
    }
    return target;
  };
}

/** A custom operator's C++ library may call a system, and is told that there is none. */
function importsOf(memory, hooks) {
  const NO_SUCH_CALL = 52;
  return {
    env: { memory, milliseconds: () => performance.now(), startWorker() {}, traps() {}, ...hooks },
    wasi_snapshot_preview1: new Proxy({}, { get: () => () => NO_SUCH_CALL }),
  };
}

const WORKER = `
  const port = globalThis.process?.versions?.node ? require("worker_threads").parentPort : self;
  port.onmessage = async ({ data: { module, memory, thread, stack } }) => {
    const instance = await WebAssembly.instantiate(module, (${importsOf})(memory)).catch(() => null);
    port.postMessage(Boolean(instance));
    if (!instance) return;
    instance.exports.__stack_pointer.value = stack;
    instance.exports.runThread(thread);
  };`;

/** Gives null if it can't start, as a page's policy may decide. The others then do its share. */
async function startWorker(job) {
  let worker, url;
  try {
    if (IN_NODE) worker = new (await nodeModule("worker_threads")).Worker(WORKER, { eval: true, execArgv: [] });
    else worker = new Worker(url = URL.createObjectURL(new Blob([WORKER], { type: "text/javascript" })));
    const runs = await new Promise((resolve, reject) => {
      if (IN_NODE) worker.once("message", resolve).once("error", reject);
      else Object.assign(worker, { onmessage: event => resolve(event.data), onerror: reject });
      worker.postMessage(job);
    });
    worker.unref?.();
    if (runs) return worker;
  } catch {
    // The model runs without it.
  } finally {
    if (url) URL.revokeObjectURL(url);
  }
  worker?.terminate();
  return null;
}

const endAll = workers => workers.forEach(worker => worker?.terminate());
const abandonedModels = new FinalizationRegistry(endAll);

async function threadsToUse(wanted) {
  if (wanted !== undefined && !(Number.isInteger(wanted) && wanted >= 1 && wanted <= 1024)) {
    throw new Error(`threads must be a whole number from 1 to 1024, and not ${wanted}`);
  }
  if (!IN_NODE && !globalThis.crossOriginIsolated) return 1;
  const cores = IN_NODE ? (await nodeModule("os")).availableParallelism() : navigator.hardwareConcurrency;
  return wanted ?? Math.min(cores || 1, MOST_DEFAULT_THREADS);
}

/** The weights go from the stream straight into the instance's memory. */
async function instantiate(fill, threads) {
  const start = await fill(new Uint8Array(SIGNATURE.length + 24));
  if (String.fromCharCode(...start.subarray(0, SIGNATURE.length)) !== SIGNATURE) {
    throw new Error("not an Ingot module; make one with `ingot compile --target wasm32`");
  }
  const [version, memoryFlags, initial, codeEnd, weightsStart, weightBytes] = new Uint32Array(start.buffer, SIGNATURE.length);
  if (version !== FORMAT_VERSION) throw new Error("the module is of another version than its loader; deploy the two together");
  const digest = await fill(new Uint8Array(DIGEST_SECTION.length + DIGEST.length / 2));
  if (hexOf(digest.subarray(DIGEST_SECTION.length)) !== DIGEST) {
    throw new Error("the module is not the one that this loader was written for; deploy the two together, and check that no cache holds an older one");
  }
  const code = new Uint8Array(weightsStart);
  code.set([...start, ...digest]);
  await fill(code.subarray(start.length + digest.length));
  if (threads === 1) code[memoryFlags] &= ~SHARED_FLAG;
  const memory = new WebAssembly.Memory({ initial, maximum: MOST_PAGES, shared: threads > 1 });
  const module = await WebAssembly.compile(code.subarray(0, codeEnd));
  const starting = [];
  const { exports } = await WebAssembly.instantiate(module, importsOf(memory, {
    startWorker: (thread, stack) => starting.push(startWorker({ module, memory, thread, stack })),
    traps(action, argument) {
      const stack = exports.__stack_pointer.value;
      try {
        return exports.runAction(action, argument);
      } catch {
        exports.__stack_pointer.value = stack;
        return true;
      }
    },
  }));
  try {
    const weights = exports.openModel(weightBytes, threads) >>> 0;
    if (!weights) throw new Error("there is not enough memory for the model's weights");
    await fill(new Uint8Array(memory.buffer, weights, weightBytes));
    return new Model({ ...exports, memory }, (await Promise.all(starting)).filter(Boolean));
  } catch (error) {
    endAll(await Promise.all(starting));
    throw error;
  }
}

class Model {
  #instance;
  #workers;

  constructor(wasm, workers) {
    this.#instance = wasm;
    this.#workers = workers;
    abandonedModels.register(this, workers);
    this.threads = workers.length + 1;
    this.functions = JSON.parse(this.#textAt(wasm.describeModel())).functions
      .map(({ name, inputs, outputs }) => ({ name, inputs, outputs }));
    this.setSeed((BigInt(Math.floor(Math.random() * 2 ** 32)) << 32n) + BigInt(Math.floor(Math.random() * 2 ** 32)));
  }

  release() {
    endAll(this.#workers.splice(0));
    this.#instance = null;
  }

  get #wasm() {
    if (!this.#instance) throw new Error("the model has been released");
    return this.#instance;
  }

  setSeed(seed) {
    this.#wasm.setSeed(BigInt(seed));
  }

  async run(feeds, functionName = "main") {
    const index = this.functions.findIndex(({ name }) => name === functionName);
    if (index < 0) throw new Error(`function '${functionName}' is unknown; the model's functions are: ${listNames(this.functions)}`);
    const { inputs, outputs } = this.functions[index];
    const refuse = (name, problem) => {
      throw new Error(`input '${name}' ${problem}; the model's inputs are: ${listNames(inputs)}`);
    };
    for (const name of Object.keys(feeds ?? {})) if (!inputs.some(x => x.name === name)) refuse(name, "is unknown");
    for (const { name } of inputs) if (!Object.hasOwn(feeds ?? {}, name)) refuse(name, "is missing");

    const blocks = [];
    const copyIn = array => {
      const address = array.byteLength < 2 ** 31 ? this.#wasm.malloc(array.byteLength || 1) >>> 0 : 0;
      if (!address) throw new Error("there is not enough memory for the inputs");
      blocks.push(address);
      this.#bytes().set(bytesOf(array), address);
      return address;
    };
    try {
      const table = new DataView(new ArrayBuffer(TENSOR.bytes * (inputs.length + outputs.length)));
      const copies = new Map();
      inputs.forEach(({ name }, i) => {
        const { data, dims, code, bits } = this.#checked(name, feeds[name], this.#wasm.inputType(index, i));
        const set = (field, value) => table.setUint32(TENSOR.bytes * i + TENSOR[field], value, true);
        if (!copies.has(data)) copies.set(data, copyIn(data));
        set("data", copies.get(data));
        set("device", CPU);
        set("ndim", dims.length);
        set("dtype", code | (bits << 8) | (1 << 16));
        set("shape", copyIn(BigInt64Array.from(dims, BigInt)));
      });
      const written = inputs.filter(input => input.written).map(({ name }) => feeds[name].data);
      if (written.some(a => [...copies.keys()].some(b => a !== b && overlap(a, b)))) {
        throw new Error("an input that is written overlaps another; give one array for both, or arrays that lie apart");
      }
      const tensors = copyIn(table);
      const error = this.#wasm.callModel(index, tensors, inputs.length, outputs.length);
      for (const data of written) bytesOf(data).set(this.#bytes().subarray(copies.get(data), copies.get(data) + data.byteLength));
      if (error) throw new Error(this.#textAt(error));
      return Object.fromEntries(outputs.map(({ name }, i) => [name, this.#copyOut(tensors + TENSOR.bytes * (inputs.length + i))]));
    } finally {
      for (const address of blocks) this.#wasm.free(address);
    }
  }

  /** An array of the wrong kind keeps its own type, for the runtime to refuse. */
  #checked(name, tensor, wantedType) {
    const { data, dims } = tensor ?? {};
    const kind = data?.[Symbol.toStringTag]?.replace("Clamped", "");
    const own = ARRAYS.find(([array]) => array.name === kind);
    if (!own || !Array.isArray(dims) || !dims.every(size => Number.isSafeInteger(size) && size >= 0)) {
      throw new Error(`input '${name}' must be { data, dims }, with a typed array and an array of sizes`);
    }
    const wanted = this.#bytes().subarray(wantedType >>> 0);
    const [code, bits] = arrayFor(wanted[0], wanted[1]) === own[0] ? wanted : own.slice(1);
    if (data.length !== product(dims) * partsOf(code)) {
      throw new Error(`input '${name}' has ${data.length} numbers, but [${dims}] takes ${product(dims) * partsOf(code)}`);
    }
    return { data, dims, code, bits };
  }

  #copyOut(address) {
    const { buffer } = this.#wasm.memory;
    const field = name => new DataView(buffer).getUint32(address + TENSOR[name], true);
    const [code, bits] = new Uint8Array(buffer, address + TENSOR.dtype, 2);
    const dims = Array.from(new BigInt64Array(buffer, field("shape"), field("ndim")), Number);
    return { data: new (arrayFor(code, bits))(buffer, field("data"), product(dims) * partsOf(code)).slice(), dims };
  }

  /** A view lasts only until the memory grows. */
  #bytes() {
    return new Uint8Array(this.#wasm.memory.buffer);
  }

  #textAt(address) {
    const bytes = this.#bytes().subarray(address >>> 0);
    return new TextDecoder().decode(bytes.slice(0, bytes.indexOf(0)));
  }
}

export default async function load(options = {}) {
  const { source = new URL("MODULE_FILE", import.meta.url), threads, ...others } = options;
  if (options.constructor !== Object || Object.keys(others).length > 0) throw new Error("load takes { source, threads }, or nothing");
  const count = await threadsToUse(threads);
  const stream = await openStream(source);
  try {
    return await instantiate(fillerOf(stream), count);
  } finally {
    await stream.return();
  }
}

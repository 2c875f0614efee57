// Unpacks and runs plotly.js, once for the whole page. It leaves the page's own `Plotly` as it was.

/**
 * @typedef {() => BlobPart | Promise<BlobPart>} FetchPacked
 * @typedef {(() => unknown) & { plotly?: unknown }} Starter
 * @typedef {{ get: (name: string) => any }} Model
 */

/**
 * Running it holds the page up for most of a second, so whatever can be shown without it is painted first.
 * @param {FetchPacked} fetchPacked
 */
export async function loadPlotly(fetchPacked) {
  const start = await unpackPlotly(fetchPacked);
  if (!document.hidden) await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  start.plotly ??= start();
  return start.plotly;
}

/** @param {FetchPacked} fetchPacked */
export function unpackPlotly(fetchPacked) {
  const page = /** @type {Record<symbol, Promise<Starter> | undefined>} */ (/** @type {unknown} */ (globalThis));
  const key = Symbol.for("crewviz.plotly.starter");
  page[key] ??= compiled(fetchPacked).catch((error) => {
    delete page[key];
    throw error;
  });
  return page[key];
}

/**
 * @param {FetchPacked} fetchPacked
 * @returns {Promise<Starter>}
 */
async function compiled(fetchPacked) {
  const stream = new Blob([await fetchPacked()]).stream().pipeThrough(new DecompressionStream("gzip"));
  const parts = [
    // Chromium's compile hint: it compiles the bundle once, off the main thread. Other browsers see a comment.
    "//# allFunctionsCalledOnLoad\n",
    "export default (function () { const define = undefined, theirs = window.Plotly;\n",
    // plotly.js 2, which Colab has, fills `module.exports` only if it also finds `exports`.
    "const exports = {}, module = { exports };\n",
    await new Response(stream).blob(),
    "\n;window.Plotly = theirs; return module.exports; });",
  ];
  const url = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
  try {
    return (await import(url)).default;
  } finally {
    URL.revokeObjectURL(url);
  }
}

/**
 * For a widget, from the hidden widget that holds it. Before 0.11, anywidget has no `host`.
 * @param {Model & { widget_manager: { get_model: (id: string) => Promise<Model> } }} model
 * @param {{ getModel?: (reference: string) => Promise<Model> }} [host]
 */
export function plotlyFor(model, host) {
  return loadPlotly(async () => {
    const id = model.get("_library").replace("IPY_MODEL_", "");
    const library = await (host?.getModel?.(`anywidget:${id}`) ?? model.widget_manager.get_model(id));
    return library.get("packed");
  });
}

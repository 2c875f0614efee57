/** Unpack and run plotly.js, once for the whole page. It leaves the page's own `Plotly` as it was. */
function loadPlotly(fetchPacked) {
  const key = Symbol.for("crewviz.plotly");
  globalThis[key] ??= (async () => {
    const stream = new Blob([await fetchPacked()]).stream().pipeThrough(new DecompressionStream("gzip"));
    const parts = [
      "const module = { exports: {} }, define = undefined, theirs = window.Plotly;\n",
      await new Response(stream).blob(),
      "\n;window.Plotly = theirs; export default module.exports;",
    ];
    const url = URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
    try {
      return (await import(url)).default;
    } finally {
      URL.revokeObjectURL(url);
    }
  })().catch((error) => {
    delete globalThis[key];
    throw error;
  });
  return globalThis[key];
}

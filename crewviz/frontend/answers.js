// Where the page gets its parts: plotly.js, then the bundle that came with the page, or else the host.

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

/** plotly.js for a widget, from the hidden widget that holds it. */
function plotlyFor(model, host) {
  return loadPlotly(async () => {
    const id = model.get("_library").replace("IPY_MODEL_", "");
    const library = await (host?.getModel?.(`anywidget:${id}`) ?? model.widget_manager.get_model(id));
    return library.get("packed");
  });
}

class Answers {
  constructor(page, host) {
    this.page = page;
    this.host = host;
    this.known = new Map(Object.entries(page.answers));
  }

  /** The answer if it is already here, so that most clicks are served within the same frame. */
  peek(path) {
    const answer = this.known.get(path);
    return Array.isArray(answer) ? answer.map((index) => this.page.blocks[index]).join("") : answer;
  }

  async get(path) {
    if (!this.known.has(path)) this.known.set(path, await this.host.ask({ path }));
    return this.peek(path);
  }

  /** The scene at hand that best fits `width`: of the right size if possible, and rather stretched than squeezed. */
  nearestScene(width, size, opened) {
    const misfit = (path) => {
      const [, drawn, drawnSize, drawnOpen] = path.split("/");
      if (drawnOpen !== opened?.toString()) return (drawnOpen ? 2e6 : 1e6) + Math.abs(drawn - width);
      return (drawnSize === size ? 0 : 1e5) + (drawn > width ? 1e3 : 0) + Math.abs(drawn - width);
    };
    const paths = [...this.known.keys()].filter((path) => path.startsWith("scene/"));
    return this.peek(paths.sort((a, b) => misfit(a) - misfit(b))[0]);
  }
}

// Brings the site's explorers, quizzes, sliders and figures to life, with the scripts that they have in a notebook.

const SITE_SCRIPT = document.currentScript instanceof HTMLScriptElement ? document.currentScript.src : "";

/** A widget's state, as its script expects to find it in a notebook. */
class PageModel extends EventTarget {
  /** @param {Record<string, unknown>} state */
  constructor(state) {
    super();
    this.state = state;
  }

  /** @param {string} name */
  get(name) {
    return this.state[name];
  }

  /**
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    if (value === this.state[name]) return;
    this.state[name] = value;
    this.dispatchEvent(new Event(`change:${name}`));
  }

  /**
   * @param {string} event
   * @param {() => void} listener
   */
  on(event, listener) {
    this.addEventListener(event, listener);
  }

  save_changes() {
    this.dispatchEvent(new Event("save"));
  }
}

/** @param {string} base64 */
const bytesOf = (base64) => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

/** @param {string} base64 */
export function unpack(base64) {
  return new Response(new Blob([bytesOf(base64)]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {string} name
 * @returns {Promise<string>}
 */
export function packedFile(name) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: new URL(name, SITE_SCRIPT).href });
    script.onload = () => resolve(script.dataset.packed ?? "");
    script.onerror = () => reject(new Error(`The site's ${name} is missing. Copy the whole folder.`));
    for (const event of ["load", "error"]) script.addEventListener(event, () => script.remove());
    document.head.append(script);
  });
}

/** @type {Promise<Record<string, string>> | undefined} */
let moduleSources;

/** @param {string} name */
async function siteModule(name) {
  moduleSources ??= packedFile("modules.js").then(unpack);
  return import(URL.createObjectURL(new Blob([(await moduleSources)[name]], { type: "text/javascript" })));
}

/** It is loaded once for the page, so the chain's own script finds it there. */
async function sitePlotly() {
  return (await siteModule("explorer")).startPlotly(() => packedFile("plotly.js").then(bytesOf));
}

/**
 * `isOutcome` says that the part shows a choice that the reader has just made.
 * @type {Record<string, (mount: HTMLElement, state: ReturnType<typeof JSON.parse>, isOutcome: boolean) => Promise<void>>}
 */
const STARTERS = {
  async explorer(mount, state, isOutcome) {
    const hero = mount.closest(".hero");
    const opening = hero?.matches(":not([data-choices])") ? { ...state, lens: "all", step: null, follow: "" } : state;
    const explorer = await (await siteModule("explorer")).startExplorer(mount, sitePlotly(), opening);
    mount.parentElement?.addEventListener("replaced", () => explorer.destroy());
    // Going back from the whole run plays the last task.
    if (hero && isOutcome) explorer.step(-1);
    else if (hero && !matchMedia("(prefers-reduced-motion: reduce)").matches) explorer.togglePlay();
  },

  async quiz(mount, state) {
    const model = new PageModel({ ...state, _progress: {}, presenting: false });
    await (await siteModule("quiz")).default.render({ model, el: mount });
  },

  async chain(mount, { sums, ...state }) {
    const [chain, { chainView }] = await Promise.all([siteModule("chain"), siteModule("sums"), sitePlotly()]);
    const model = new PageModel(state);
    model.on("save", () => model.set("_view", chainView(sums, state)));
    model.save_changes();
    await chain.default.render({ model, el: mount });
  },

  async figure(mount, { narrow, config, isOurs, ...wide }) {
    mount.classList.toggle("cv", isOurs);
    const plot = mount.appendChild(document.createElement("div"));
    plot.classList.toggle("cv-plot", isOurs);
    const plotly = await sitePlotly();
    let drawnFor = 0;
    const draw = () => {
      const room = mount.clientWidth;
      if (!room || room === drawnFor) return;
      drawnFor = room;
      const { data, layout } = structuredClone(narrow && room < wide.layout.width ? narrow : wide);
      return plotly.react(plot, data, { ...layout, width: Math.min(layout.width ?? room, room) }, config);
    };
    await draw();
    const resizes = new ResizeObserver(() => requestAnimationFrame(draw));
    resizes.observe(mount);
    mount.parentElement?.addEventListener("replaced", () => {
      resizes.disconnect();
      plotly.purge(plot);
    });
  },
};

/**
 * @param {HTMLElement} part
 * @param {boolean} isOutcome
 */
async function startPart(part, isOutcome) {
  const mount = /** @type {HTMLElement} */ (part.querySelector(".mount"));
  try {
    await STARTERS[part.dataset.kind ?? ""](mount, await unpack(part.dataset.state ?? ""), isOutcome);
  } catch (error) {
    mount.textContent = `This picture could not be drawn. ${error instanceof Error ? error.message : error}`;
    mount.classList.add("aside", "needs-python");
    reportError(error);
  }
}

/**
 * @param {ParentNode} within
 * @param {boolean} isOutcome
 */
export function startParts(within, isOutcome) {
  const parts = /** @type {HTMLElement[]} */ ([...within.querySelectorAll("figure.part")]);
  return Promise.all(parts.map((part) => startPart(part, isOutcome)));
}

startParts(document, false);

// From a folder, a browser would open the link's file as text. It saves a copy that the page has made.
document.getElementById("download")?.addEventListener("click", async (event) => {
  event.preventDefault();
  const { href, download } = /** @type {HTMLAnchorElement} */ (event.currentTarget);
  const copy = new Blob([await unpack(await packedFile(`${href}.js`))], { type: "application/x-ipynb+json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(copy), download }).click();
});

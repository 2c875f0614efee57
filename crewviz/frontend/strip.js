// The strip of runs above the explorer: a bar for each run, which a click or Enter opens.

/**
 * @typedef {object} Bar
 * @property {number} run
 * @property {number[]} parts Heights, as shares of the plot's.
 * @property {boolean} isOdd
 * @property {number | null} number Its place in the list of runs that stand out.
 * @property {boolean} hasFailed
 * @property {string} caption
 * @typedef {{ html: string, colours: string[], typical: number, bars: Bar[] }} CrewStrip
 */

const STRIP_HEIGHT = 176;
const [ROOM_ABOVE, ROOM_BELOW] = [26, 22];
const [NARROWEST_BAR, WIDEST_BAR] = [3, 40];
const BADGE_ROOM = 19;

export class Strip {
  /** @type {CrewStrip[]} */
  #crews = [];
  /** @type {CrewStrip | undefined} */
  #crew;
  /** @type {Bar[]} The bars in the order in which they are shown. */
  #bars = [];
  #order = "time";
  #opened = -1;
  #cursor = 0;
  /** Where there are more runs than pixels, `pool` neighbours share a column. */
  #grid = { left: 0, pitch: 1, pool: 1 };
  #element;
  #open;
  #resizes = new ResizeObserver(() => this.#draw());

  /**
   * @param {HTMLElement} element
   * @param {(run: number) => void} open
   * @param {() => void} refresh
   */
  constructor(element, open, refresh) {
    this.#element = element;
    this.#open = open;
    element.addEventListener("click", (event) => {
      const target = /** @type {Element} */ (event.target);
      const { run, order, refresh: isRefresh } = target.closest("button")?.dataset ?? {};
      if (run) open(Number(run));
      else if (order) this.#sort(order);
      else if (isRefresh !== undefined) refresh();
      else if (target.closest(".cv-bars")) open(this.#bars[this.#under(event)].run);
    });
    element.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLSelectElement) open(this.#crews[Number(target.value)].typical);
    });
    element.addEventListener("keydown", (event) => this.#key(event));
  }

  /** @param {CrewStrip[]} crews */
  show(crews) {
    this.#crews = crews;
    this.#crew = undefined;
    this.#element.parentElement?.classList.toggle("cv-many", crews.length > 0);
    this.mark(this.#opened);
  }

  /**
   * Show which run the explorer has open.
   * @param {number} run
   */
  mark(run) {
    this.#opened = run;
    const crew = this.#crews.find(({ bars }) => bars.some((bar) => bar.run === run));
    if (!crew) return;
    if (crew !== this.#crew) {
      this.#crew = crew;
      this.#element.innerHTML = crew.html;
      this.#resizes.disconnect();
      this.#resizes.observe(this.#plot);
      this.#plot.addEventListener("pointermove", (event) => this.#point(this.#under(event)));
      for (const leaving of ["pointerleave", "blur"]) this.#plot.addEventListener(leaving, () => this.#point());
    }
    for (const button of this.#element.querySelectorAll("[data-run]")) {
      button.ariaCurrent = String(button.getAttribute("data-run") === String(run));
    }
    this.#sort(this.#order);
  }

  destroy() {
    this.#resizes.disconnect();
  }

  get #plot() {
    return /** @type {HTMLElement} */ (this.#element.querySelector(".cv-bars"));
  }

  /** @param {string} order */
  #sort(order) {
    this.#order = order;
    const bars = this.#crew?.bars ?? [];
    this.#bars = order === "time" ? bars : bars.toSorted((a, b) => heightOf(b) - heightOf(a));
    for (const button of this.#element.querySelectorAll("[data-order]")) {
      button.ariaPressed = String(button.getAttribute("data-order") === order);
    }
    this.#draw();
  }

  /**
   * The run that stands for a column: one that stands out, or else the dearest.
   * @param {number} column
   */
  #leaderOf(column) {
    const [first, rank] = [column * this.#grid.pool, (/** @type {Bar} */ bar) => 1e9 * +bar.isOdd + heightOf(bar)];
    const pooled = this.#bars.slice(first, first + this.#grid.pool);
    return first + pooled.indexOf(pooled.reduce((best, bar) => (rank(bar) > rank(best) ? bar : best)));
  }

  /** @param {MouseEvent} event */
  #under({ clientX }) {
    const { left, pitch, pool } = this.#grid;
    const column = Math.floor((clientX - this.#plot.getBoundingClientRect().left - left) / pitch);
    return this.#leaderOf(Math.max(0, Math.min(column, Math.ceil(this.#bars.length / pool) - 1)));
  }

  /** @param {number} index */
  #leftOf(index) {
    return this.#grid.left + Math.floor(index / this.#grid.pool) * this.#grid.pitch;
  }

  #draw() {
    const [crew, bars, width] = [this.#crew, this.#bars, this.#plot?.clientWidth];
    if (!crew || !width) return;
    const pool = Math.ceil((bars.length * NARROWEST_BAR) / (width - 20));
    const columns = Math.ceil(bars.length / pool);
    const pitch = Math.min((width - 20) / columns, WIDEST_BAR);
    this.#grid = { left: (width - pitch * columns) / 2, pitch, pool };
    const [base, tall, gap] = [STRIP_HEIGHT - ROOM_BELOW, STRIP_HEIGHT - ROOM_ABOVE - ROOM_BELOW, pitch * 0.14];
    /** @type {Map<string, string>} One path for each colour draws a thousand bars as fast as ten. */
    const paths = new Map();
    const add = (/** @type {string} */ style, /** @type {string} */ d) =>
      paths.set(style, (paths.get(style) ?? "") + d);
    /** @type {{ x: number, y: number, number: number }[]} */
    const badges = [];
    for (let column = 0; column < columns; column++) {
      const [bar, x] = [bars[this.#leaderOf(column)], this.#leftOf(column * pool) + gap];
      const [scale, wide] = [tall / Math.max(heightOf(bar), 1), pitch - 2 * gap];
      let y = base;
      for (const [at, part] of bar.parts.entries()) {
        const high = part * scale;
        const seam = pitch > 12 && high > 3 ? 1 : 0;
        add(`fill:${crew.colours[at]};opacity:${bar.isOdd ? 1 : 0.55}`, `M${x} ${y}h${wide}v${seam - high}h${-wide}z`);
        y -= high;
      }
      if (heightOf(bar) > 1) add("fill:var(--paper)", `M${x - 1} ${y + 16}l${wide + 2} -5v3l${-wide - 2} 5z`);
      if (bar.hasFailed) add("fill:var(--danger)", `M${x} ${base + 2}h${wide}v3h${-wide}z`);
      if (bar.number) badges.push({ x: x + wide / 2, y: y - 12, number: bar.number });
    }
    const typical = this.#leftOf(bars.findIndex(({ run }) => run === crew.typical)) + pitch / 2;
    const side = typical > width - 60 ? "end" : "start";
    this.#plot.replaceChildren(
      svg(
        "svg",
        { width, height: STRIP_HEIGHT, "aria-hidden": "true" },
        ...["cv-opened", "cv-cursor"].map((name) => svg("rect", { class: name, y: 2, height: base + 5, rx: 3 })),
        ...[...paths].map(([style, d]) => svg("path", { style, d })),
        ...withoutOverlaps(badges).map(({ x, y, number }) =>
          svg("g", { class: "cv-numbered" }, svg("circle", { cx: x, cy: y, r: 9 }), svg("text", { x, y }, `${number}`)),
        ),
        svg("path", { class: "cv-typical", d: `M${typical} ${base + 9}l4 8h-8z` }),
        svg("text", { x: typical + (side === "end" ? -7 : 7), y: base + 17, "text-anchor": side }, "typical"),
      ),
    );
    this.#point();
  }

  /**
   * Move the cursor to a bar, or back to the run that is open.
   * @param {number} [index]
   */
  #point(index) {
    const opened = this.#bars.findIndex(({ run }) => run === this.#opened);
    // The focus also leaves a plot as it is replaced by another crew's.
    if (opened < 0) return;
    this.#cursor = index ?? opened;
    for (const [name, at] of Object.entries({ ".cv-opened": opened, ".cv-cursor": this.#cursor })) {
      this.#plot.querySelector(name)?.setAttribute("x", String(this.#leftOf(at) - 1));
      this.#plot.querySelector(name)?.setAttribute("width", String(this.#grid.pitch + 2));
    }
    const { caption } = this.#bars[this.#cursor];
    const range = { ariaValueMin: 1, ariaValueMax: this.#bars.length, ariaValueNow: this.#cursor + 1 };
    Object.assign(this.#plot, { ...range, ariaValueText: caption });
    const line = /** @type {HTMLElement} */ (this.#element.querySelector(".cv-caption"));
    line.textContent = caption;
    line.dataset.lead = this.#cursor === opened ? "Below" : "Open";
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.target !== this.#plot || event.ctrlKey || event.metaKey || event.altKey) return;
    const [last, leap] = [this.#bars.length - 1, Math.ceil(this.#bars.length / 10)];
    const moves = { ArrowRight: 1, ArrowLeft: -1, PageDown: leap, PageUp: -leap, End: last, Home: -last };
    const by = new Map(Object.entries(moves)).get(event.key);
    if (by !== undefined) this.#point(Math.max(0, Math.min(this.#cursor + by, last)));
    else if (event.key === "Enter" || event.key === " ") this.#open(this.#bars[this.#cursor].run);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}

/** @param {Bar} bar */
function heightOf({ parts }) {
  return parts.reduce((sum, part) => sum + part, 0);
}

/**
 * Of badges that would cover each other, the one with the lowest number is kept.
 * @template {{ x: number, y: number, number: number }} Badge
 * @param {Badge[]} badges
 */
function withoutOverlaps(badges) {
  /** @type {Badge[]} */
  const kept = [];
  for (const badge of badges.toSorted((a, b) => a.number - b.number)) {
    if (kept.every(({ x, y }) => Math.hypot(x - badge.x, y - badge.y) >= BADGE_ROOM)) kept.push(badge);
  }
  return kept;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Unpack the page of one run, which a report holds as gzipped JSON in base64.
 * @param {string} packed
 */
export function unpackRun(packed) {
  const bytes = Uint8Array.from(atob(packed), (byte) => byte.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

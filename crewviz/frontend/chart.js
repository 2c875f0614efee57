// The plotly figure. It is drawn once; steps and lenses only fade and move its parts, which is what keeps them fast.

const LENSES = ["all", "context", "pydantic", "memory", "callbacks", "state", "used"];
const TO_COME = 0.2;
const RECEDED = 0.4;
const PASSED_BY = 0.15;
const GROWTH = 0.13;

class Chart {
  constructor(root) {
    this.element = root.querySelector(".cv-chart");
    this.plot = root.querySelector(".cv-plot");
    this.overlay = root.querySelector(".cv-overlay");
    this.parts = [];
  }

  draw(scene, width) {
    if (scene === this.scene && width === this.width) return false;
    Object.assign(this, { scene, width });
    const { left, right, top, height } = scene.graph;
    Object.assign(this.overlay.style, { left: `${left}px`, right: `${right}px`, top: `${top}px`, height: `${height}px` });
    this.overlay.querySelector("svg").setAttribute("viewBox", `0 0 ${scene.columns.length} ${height}`);
    this.element.style.width = `${width}px`;
    // Plotly writes into what it is given. With plain SVG traces it has drawn by the time that it returns.
    this.plotly.react(this.plot, structuredClone(scene.data), { ...structuredClone(scene.layout), width }, scene.config);
    this.parts = this.findParts();
    return true;
  }

  /** Pair each drawn trace or point with its cue. */
  findParts() {
    const parts = [];
    for (const group of this.plot.querySelectorAll(".cartesianlayer g.trace, .cartesianlayer g.hm")) {
      const cues = this.scene.cues[group.__data__[0].trace.meta];
      if (!Array.isArray(cues)) parts.push({ node: group, cue: cues });
      else for (const node of group.querySelectorAll(".point, .textpoint")) parts.push({ node, cue: cues[node.__data__.i] });
    }
    for (const { node } of parts) node.classList.remove("cv-carrier");
    return parts;
  }

  /** Show the picture as it stands when `step` has ended. With no step it is at rest, and complete.
   * A crew with too many arcs to show them all shows those into `focus`, if there is one. */
  show(step, lens, focus) {
    const index = LENSES.indexOf(lens);
    for (const part of this.parts) {
      const { cue } = part;
      const isLit = Boolean(cue.carries && this.spotlight?.isLit(cue.step, cue.carries));
      // A followed text's marks take the place of the chips.
      const unlit = !this.spotlight || isLit ? 1 : cue.carries ? PASSED_BY : Number(cue.effect !== "pulse");
      const opacity = Math.min(unlit, cue.opacity[index], cue.effect === "rest" ? Number(focus === null) : timely(cue, step));
      if (isLit !== Boolean(part.isLit)) part.node.classList.toggle("cv-carrier", (part.isLit = isLit));
      if (opacity !== part.opacity) part.node.style.opacity = part.opacity = opacity;
    }
    const trails = (this.scene.trails[focus] ?? []).filter((trail) => trail.lenses.includes(lens) && (this.spotlight?.isLit(focus, trail.carries) ?? true));
    this.overlay.querySelector("svg").replaceChildren(...trails.map(trailPath));
  }

  /** Outline the selected task's card, and the cards that a finding is about. */
  ring(step, flagged) {
    const { columns, graph } = this.scene;
    const rings = columns.flatMap((column, x) => {
      const isFlagged = flagged.includes(column.node);
      if (!isFlagged && (step === null || column.step !== step || column.node === null)) return [];
      const ring = document.createElement("div");
      ring.className = isFlagged ? "cv-ring cv-flagged" : "cv-ring";
      ring.dataset.node = column.node;
      ring.style.setProperty("--tint", column.colour);
      Object.assign(ring.style, {
        left: `${(100 * (x + 0.5 - graph.cardWidth / 2)) / columns.length}%`,
        width: `${(100 * graph.cardWidth) / columns.length}%`,
        top: `${graph.cardTop}px`,
        height: `${graph.cardHeight}px`,
      });
      return [ring];
    });
    this.overlay.querySelector(".cv-rings").replaceChildren(...rings);
  }

  /** Start the motion of one step, and return its animations. */
  animate(step, lens, duration) {
    const animations = [];
    for (const { node, cue, opacity } of this.parts) {
      const frames = cue.step === step && opacity > 0 && entrance(cue.effect, opacity);
      if (!frames) continue;
      node.classList.add(`cv-${cue.effect}`);
      const timing = { delay: cue.at * duration, duration: GROWTH * duration, fill: "backwards", easing: "ease-out" };
      animations.push(node.animate(frames, timing));
    }
    const slot = (this.width - this.scene.graph.left - this.scene.graph.right) / this.scene.columns.length;
    const moves = (this.scene.moves[step] ?? []).filter((move) => move.lenses.includes(lens) && (this.spotlight?.isLit(step, move.carries) ?? true));
    const movers = moves.map((move) => mover(this.spotlight ? { ...move, shape: "tag cv-followed", text: this.spotlight.label } : move));
    this.overlay.querySelector(".cv-movers").replaceChildren(...movers);
    moves.forEach((move, index) => {
      const timing = { delay: move.start * duration, duration: (move.end - move.start) * duration, easing: "ease-in-out" };
      animations.push(movers[index].animate(journey(move.curve, slot), timing));
    });
    return animations;
  }

  /** The task under the pointer, and the slice, chip or record, if it is on one. */
  hit({ clientX, clientY }) {
    if (!this.scene) return { step: null, anchor: "" };
    const covers = (box) => clientX >= box.left && clientX <= box.right && clientY >= box.top && clientY <= box.bottom;
    const area = this.overlay.getBoundingClientRect();
    const x = Math.floor(((clientX - area.left) / area.width) * this.scene.columns.length);
    const step = clientY > area.bottom ? null : (this.scene.columns[x]?.step ?? null);
    const near = ({ cue }) => cue.anchor && cue.step === step;
    const part = this.parts.findLast((part) => near(part) && covers(part.node.getBoundingClientRect()));
    return { step, anchor: part?.cue.anchor ?? "" };
  }

  destroy() {
    this.plotly?.purge(this.plot);
  }
}

function timely({ step: own, effect }, step) {
  if (step === null) return 1;
  if (own === null || own === step) return 1;
  if (own < step) return effect === "recede" ? RECEDED : 1;
  return { grow: TO_COME, recede: TO_COME / 2, stay: 2 * TO_COME }[effect] ?? 0;
}

function entrance(effect, opacity) {
  return {
    grow: { transform: ["scaleY(0)", "scaleY(1)"] },
    appear: { opacity: [0, opacity] },
    pulse: { opacity: [0, opacity, opacity], transform: ["scale(0.6)", "scale(1.25)", "scale(1)"] },
  }[effect];
}

function mover({ shape, colour, size, text }) {
  const node = document.createElement("span");
  node.className = `cv-mover cv-${shape}`;
  node.textContent = text;
  node.style.setProperty("--tint", colour);
  node.style.setProperty("--size", `${size}px`);
  return node;
}

function journey([x0, y0, x1, y1, x2, y2, x3, y3], slot) {
  const last = 24;
  return Array.from({ length: last + 1 }, (_, index) => {
    const t = index / last;
    const at = (a, b, c, d) => (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t * t * c + t ** 3 * d;
    const transform = `translate(${at(x0, x1, x2, x3) * slot}px, ${at(y0, y1, y2, y3)}px) translate(-50%, -50%)`;
    return { transform, opacity: index % last ? 1 : 0.3 };
  });
}

function trailPath({ curve: [x, y, ...rest], colour, width, dash }) {
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  path.setAttribute("d", `M ${x} ${y} C ${rest.join(" ")}`);
  Object.assign(path.style, { stroke: colour, strokeWidth: width, strokeDasharray: dash === "solid" ? "none" : dash });
  return path;
}

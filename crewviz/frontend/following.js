// Shows a followed text: marks on the cards, the edges that carried it, its panel, and its place in a prompt.

import { make } from "./elements.js";
import { patternOf, Trail } from "./trail.js";

/**
 * @typedef {import("./trail.js").Mention} Mention
 * @typedef {{ columns: { step: number | null }[], graph: { cardTop: number, cardWidth: number } }} MarkedScene
 */

const MOST_LISTED = 60;
const NARROWEST_WORDED_MARK = 64;
const LONGEST_SELECTION = 200;

export class Following {
  /** @type {Trail | null} */
  trail = null;
  /** @type {Range[]} */
  #ranges = [];
  #turn = 0;
  #box;
  #marks;
  #panel;

  /**
   * @param {HTMLElement} root
   * @param {(text: string, typed: boolean) => void} follow
   */
  constructor(root, follow) {
    this.#box = /** @type {HTMLInputElement} */ (root.querySelector(".cv-follow input"));
    this.#marks = /** @type {HTMLElement} */ (root.querySelector(".cv-marks"));
    this.#panel = /** @type {HTMLElement} */ (root.querySelector(".cv-panel"));
    this.#box.addEventListener("input", () => follow(this.#box.value, true));
    const followSelection = () => {
      const selection = getSelection();
      const text = selection?.toString().trim() ?? "";
      const isInText = (/** @type {Node | null | undefined} */ node) => node?.parentElement?.closest(".cv-text");
      const within = isInText(selection?.anchorNode);
      const isWanted = text && text.length <= LONGEST_SELECTION && this.#box.checkVisibility();
      if (isWanted && within && within === isInText(selection?.focusNode)) follow(text, false);
    };
    this.#panel.addEventListener("pointerup", followSelection);
    this.#panel.addEventListener("keyup", ({ key }) => key === "Shift" && followSelection());
  }

  /**
   * False if a later search has overtaken this one.
   * @param {string} text
   * @param {() => Promise<import("./trail.js").Corpus>} getCorpus
   */
  async search(text, getCorpus) {
    const turn = ++this.#turn;
    if (this.#box.value !== text) this.#box.value = text.replace(/\s+/g, " ");
    const corpus = text.trim() ? await getCorpus() : null;
    if (turn !== this.#turn) return false;
    this.trail = corpus && new Trail(corpus, text);
    return true;
  }

  /** @param {number | null} task */
  sentence(task) {
    const words = this.trail?.sentence(task) ?? [];
    return words.map((each) => (typeof each === "string" ? each : make("b", {}, make("bdi", {}, each.bold))));
  }

  /**
   * What the chart should light: whether a mark that carries these things into a task carried the text.
   * @param {(task: any) => any} shownAs
   */
  spotlight(shownAs) {
    if (!this.trail) return null;
    const lit = new Set(this.trail.said.map((task) => `${shownAs(task)}/answer`));
    for (const { task, kind, source, isTold } of this.trail.byTask.flat()) {
      if (isTold) lit.add(`${shownAs(task)}/${kind}`).add(`${shownAs(task)}/${kind}-${shownAs(source)}`);
    }
    /** @type {(step: number, carries: string[]) => boolean} */
    const isLit = (step, carries) => carries.some((each) => lit.has(`${step}/${each}`));
    return { isLit, label: this.trail.label };
  }

  /**
   * Mark the cards, as far as `step` has got.
   * @param {MarkedScene} scene
   * @param {number | null} step
   * @param {(task: number) => number} shownAs
   */
  mark({ columns, graph }, step, shownAs) {
    const [told, said] = [this.trail?.told, this.trail?.said].map((tasks) => new Set(tasks?.map(shownAs)));
    const isNarrow = this.#marks.clientWidth / columns.length < NARROWEST_WORDED_MARK;
    const marks = columns.flatMap(({ step: task }, x) => {
      if (task === null || task > (step ?? task)) return [];
      const words = [told.has(task) && "told", said.has(task) && "said"].filter((word) => word !== false);
      if (!words.length) return [];
      const pills = words.map((word) => make("span", { className: `cv-${word}`, title: word }, isNarrow ? "" : word));
      const mark = make("span", { className: "cv-mark" }, ...pills);
      mark.dataset.task = String(task);
      mark.style.left = `${(100 * (x + 0.5 + (isNarrow ? 0 : graph.cardWidth / 2))) / columns.length}%`;
      mark.style.top = `${graph.cardTop}px`;
      return [mark];
    });
    this.#marks.classList.toggle("cv-dots", isNarrow);
    this.#marks.replaceChildren(...marks);
  }

  /** The Trail panel. */
  html() {
    const { trail } = this;
    const mentions = trail ? [...trail.outside, ...trail.byTask.flat()] : [];
    const cards = mentions.slice(0, MOST_LISTED).map((each) => cardOf(/** @type {Trail} */ (trail), each));
    const rest = mentions.length - cards.length;
    const closing = rest ? `And ${rest} more.` : `It is in no ${cards.length ? "other " : ""}prompt or answer.`;
    const limit = make("p", { className: "cv-muted" }, `${closing} Reworded text is not found.`);
    return make("div", {}, ...cards, limit).outerHTML;
  }

  /** Highlight it in the panel. The text is left as it is, so that a selection survives. */
  highlight() {
    if (!("highlights" in CSS)) return;
    const highlight = CSS.highlights.get("cv-followed") ?? new Highlight();
    CSS.highlights.set("cv-followed", highlight);
    for (const range of this.#ranges) highlight.delete(range);
    const texts = this.trail ? [...this.#panel.querySelectorAll(".cv-text")] : [];
    this.#ranges = texts.flatMap((text) => rangesIn(text, /** @type {Trail} */ (this.trail).pattern));
    for (const range of this.#ranges) {
      highlight.add(range);
      range.startContainer.parentElement?.closest(".cv-card")?.classList.add("cv-open");
    }
  }

  /** Bring the first highlight into the panel's view. */
  scrollToIt() {
    const [found, frame] = [this.#ranges[0]?.getBoundingClientRect(), this.#panel.getBoundingClientRect()];
    if (found && found.bottom > frame.bottom) this.#panel.scrollTop += found.top - frame.top - frame.height / 2;
  }
}

/**
 * @param {Trail} trail
 * @param {Mention} mention
 */
function cardOf({ tasks, origins }, { task, call, kind, place, isTold, excerpt: [head, found, tail] }) {
  const verb = isTold ? "told, in " : kind !== "answer" ? "" : origins.includes(task ?? -1) ? "not told, but in " : "";
  const title = make("b", {}, make("bdi", {}, task === null ? place : tasks[task].title));
  const heading = make("span", {}, title, task === null ? "" : ` · ${verb}${place}`);
  const card = make(
    task === null ? "div" : "button",
    { className: "cv-card cv-mention" },
    make("span", { className: "cv-card-head" }, heading, make("span", {})),
    make("span", { className: "cv-excerpt", dir: "auto" }, head, make("mark", {}, found), tail),
  );
  card.style.setProperty("--tint", task === null ? "var(--muted)" : tasks[task].colour);
  if (task !== null) card.dataset.open = `prompt/${task}/${call}`;
  return card;
}

/**
 * Highlight the first place that holds some words in the panel's picked cards, and scroll to it. False if none does.
 * @param {HTMLElement} panel
 * @param {string} text
 */
export function showPlace(panel, text) {
  const texts = [...panel.querySelectorAll(".cv-picked .cv-text")];
  const ranges = texts.flatMap((each) => rangesIn(each, patternOf(text)));
  // A name is sought as a whole word, where the text has it as one.
  const isWord = (/** @type {Range} */ range) =>
    !/[a-z]/i.test(range.endContainer.textContent?.[range.endOffset] ?? "");
  const range = ranges.find((each) => String(each) === text && isWord(each)) ?? ranges[0];
  if (!range) return false;
  if ("highlights" in CSS) CSS.highlights.set("cv-found", new Highlight(range));
  const [found, frame] = [range.getBoundingClientRect(), panel.getBoundingClientRect()];
  if (found.bottom > frame.bottom - 20) panel.scrollTop += found.top - frame.top - frame.height / 2;
  return true;
}

/**
 * A match may run over several text nodes.
 * @param {Element} element
 * @param {RegExp} pattern
 */
function rangesIn(element, pattern) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  /** @type {{ node: Node, start: number }[]} */
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    nodes.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.textContent;
  }
  return [...text.matchAll(pattern)].map(({ 0: found, index }) => {
    const [range, end] = [new Range(), index + found.length];
    const [first, last] = [index, end - 1].map((at) => nodes.findLast(({ start }) => start <= at) ?? nodes[0]);
    range.setStart(first.node, index - first.start);
    range.setEnd(last.node, end - last.start);
    return range;
  });
}

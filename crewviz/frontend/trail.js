// Finds a text in a run, as `analysis/trail.py` does, and tells its story. A report has no Python to ask.

/**
 * @typedef {number | string | null} Source
 * @typedef {[text: string, kind: string, source: Source, place: string]} Piece
 * @typedef {object} Corpus
 * @property {Piece[][]} passages
 * @property {number[]} outside The passages that are inputs and memory records.
 * @property {{ name: string, title: string, colour: string, isRunning: boolean, turns: [call: string, passages: number[]][] }[]} tasks
 * @typedef {{ kind: string, source: Source, place: string, excerpt: [string, string, string] }} Hit
 * @typedef {Hit & { task: number | null, call: string, isTold: boolean }} Mention
 * @typedef {(string | { bold: string })[]} Words
 */

const AROUND = 60;
const MOST_NAMED = 3;
const LONGEST_QUOTE = 40;

/**
 * Any white space may stand between its words, even as JSON writes it. A figure matches whole, with any separators.
 * @param {string} text
 */
export function patternOf(text) {
  const words = text.trim().split(/\s+/);
  const body = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("(?:\\s|\\\\[nrt])*");
  const before = (/^\d{3}(?!\d)/.test(body) ? "(?<!\\d,)" : "") + (/^\d/.test(body) ? "(?<!\\d\\.?)" : "");
  const after = /\d$/.test(body) ? "(?!\\.?\\d|,\\d{3}(?!\\d))" : "";
  const figures = /(?<![\d.,])\d{1,3}(?:,?\d{3})+(?!\d)/g;
  const separable = (/** @type {string} */ figure) =>
    figure.replaceAll(",", "").replace(/(?<=\d)(?=(?:\d{3})+$)/g, "[,'\u00a0\u202f]?");
  return new RegExp(before + body.replace(figures, separable) + after, "giu");
}

/**
 * The first match in each piece. One that spans several counts for the piece that another task wrote.
 * @param {RegExp} pattern
 * @param {Piece[]} pieces
 * @returns {Hit[]}
 */
function hitsIn(pattern, pieces) {
  const text = pieces.map(([each]) => each).join("");
  const rank = (/** @type {Piece} */ [, kind, source]) => 2 * Number(source === null) + Number(kind === "framing");
  /** @type {Map<Piece, Hit>} */
  const hits = new Map();
  for (const { 0: found, index } of text.matchAll(pattern)) {
    const after = index + found.length;
    let end = 0;
    const touched = pieces.filter(([each]) => {
      end += each.length;
      return end - each.length < after && end > index;
    });
    const [piece] = touched.sort((a, b) => rank(a) - rank(b));
    const head = (index > AROUND ? "…" : "") + text.slice(Math.max(index - AROUND, 0), index);
    const tail = text.slice(after, after + AROUND) + (after + AROUND < text.length ? "…" : "");
    const [, kind, source, place] = piece;
    if (!hits.has(piece)) hits.set(piece, { kind, source, place, excerpt: [head, found, tail] });
    if (hits.size === pieces.length) break;
  }
  return [...hits.values()];
}

export class Trail {
  /**
   * @param {Corpus} corpus
   * @param {string} text
   */
  constructor(corpus, text) {
    this.tasks = corpus.tasks;
    const line = [...text.trim().replace(/\s+/g, " ")];
    this.label = line.length > LONGEST_QUOTE ? `${line.slice(0, LONGEST_QUOTE - 1).join("")}…` : line.join("");
    this.pattern = patternOf(text);
    const hits = corpus.passages.map((pieces) => hitsIn(this.pattern, pieces));
    /** @type {(task: number | null, call: string, passages: number[]) => Mention[]} */
    const mentions = (task, call, passages) =>
      passages.flatMap((at) =>
        hits[at].map((hit) => ({ ...hit, task, call, isTold: task !== null && !/^(reply|answer)$/.test(hit.kind) })),
      );
    this.outside = mentions(null, "", corpus.outside);
    this.byTask = corpus.tasks.map(({ turns }, task) => {
      const found = turns.flatMap(([call, passages]) => mentions(task, call, passages));
      // Once its model has said it, a task's later prompts only show it its own words, unless a tool returns them.
      const spoke = found.findIndex(({ isTold }) => !isTold);
      if (spoke < 0) return found;
      const echoes = found.slice(spoke).filter(({ kind }) => kind === "tool_result");
      const answers = found.filter(({ kind }) => kind === "answer");
      return [...found.slice(0, spoke + Number(echoes.length > 0 || !answers.length)), ...echoes, ...answers];
    });
    const where = (/** @type {(mention: Mention) => boolean} */ test) =>
      this.byTask.flatMap((found, task) => (found.some(test) ? [task] : []));
    this.told = where(({ isTold }) => isTold);
    this.said = where(({ kind }) => kind === "answer");
    this.origins = this.said.filter((task) => !this.byTask[task][0].isTold);
  }

  /**
   * Where it began and where it was dropped or, for one task, what that did with it.
   * @param {number | null} task
   * @returns {Words}
   */
  sentence(task) {
    return task === null ? this.#wholeStory() : this.#oneStep(task);
  }

  /** @returns {Words} */
  #wholeStory() {
    const quoted = `“${this.label}”`;
    const start = this.byTask.findIndex((found) => found.length > 0);
    const input = this.outside.find(({ kind }) => kind === "input");
    if (start < 0) {
      const [only] = this.outside;
      const where = only ? `is in ${only.place}, and reaches no prompt` : "is in no input, prompt or answer";
      return [`${quoted} ${where}. Reworded text is not found.`];
    }
    const [first] = this.byTask[start];
    const [name, repeats] = [this.#names([start]), this.said.includes(start)];
    const isInput = input && first.isTold && ["task", "agent"].includes(first.kind);
    const words = [];
    if (isInput) words.push(`${quoted} comes in with ${input.place}.`);
    else if (first.isTold) {
      const ended = this.#endsWith(start) ? "drops" : "does not repeat";
      const deed = repeats ? "repeats" : this.tasks[start].isRunning ? "may yet repeat" : ended;
      words.push(name, ` is the first to be told ${quoted}, in ${first.place}, and ${deed} it.`);
    } else if (repeats) words.push(`${quoted} begins with `, name, ", which says it without being told.");
    else words.push(`${quoted} begins with `, name, `, in ${first.place}.`);
    const later = (/** @type {number[]} */ tasks) => tasks.filter((task) => isInput || task !== start);
    const carriers = later(this.told).filter((task) => this.said.includes(task) && !this.origins.includes(task));
    const unsaid = later(this.told).filter((task) => !this.said.includes(task));
    const running = unsaid.filter((task) => this.tasks[task].isRunning);
    const silent = unsaid.filter((task) => !running.includes(task));
    /** @type {[number[], string, string][]} */
    const groups = [
      [carriers, "repeats it", "repeat it"],
      silent.every((task) => this.#endsWith(task))
        ? [silent, "is told it, and passes it no further", "are told it, and pass it no further"]
        : [silent, "is told it, and does not repeat it", "are told it, and do not repeat it"],
      [running, "is told it, and may yet repeat it", "are told it, and may yet repeat it"],
      [later(this.origins), "says it without being told", "say it without being told"],
    ];
    for (const [tasks, one, many] of groups.filter(([tasks]) => tasks.length).sort(([[a]], [[b]]) => a - b)) {
      words.push(" ", this.#names(tasks), ` ${tasks.length === 1 ? one : many}.`);
    }
    if (repeats && !later(this.told).length && start < this.tasks.length - 1) words.push(" No other task is told it.");
    return words;
  }

  /**
   * @param {number} task
   * @returns {Words}
   */
  #oneStep(task) {
    const [name, quoted, says] = [this.#names([task]), `“${this.label}”`, this.said.includes(task)];
    const places = [...new Set(this.byTask[task].filter(({ isTold }) => isTold).map(({ place }) => place))];
    if (places.length && !this.byTask[task][0].isTold) {
      return [name, ` says ${quoted} without being told it, and it comes back in ${listing(places)}.`];
    }
    if (places.length) {
      const ended = this.#endsWith(task) ? "passes it no further" : "does not repeat it";
      const deed = says ? "repeats it" : this.tasks[task].isRunning ? "may yet repeat it" : ended;
      return [name, ` is told ${quoted} in ${listing(places)}, and ${deed}.`];
    }
    return [name, says ? ` says ${quoted} without being told it.` : ` is not told ${quoted}.`];
  }

  /**
   * Whether no later task has the text in a prompt.
   * @param {number} task
   */
  #endsWith(task) {
    return this.told.every((other) => other <= task);
  }

  /** @param {number[]} tasks */
  #names(tasks) {
    return { bold: listing(tasks.map((task) => this.tasks[task].name)) };
  }
}

/** @param {string[]} items */
function listing(items) {
  const shown = items.length > MOST_NAMED ? [...items.slice(0, 2), `${items.length - 2} more`] : items;
  return [shown.slice(0, -1).join(", "), shown.at(-1)].filter(Boolean).join(" and ");
}

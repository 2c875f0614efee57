// A Flow's fan-outs. Each is one stack of cards, and one stop for Play, until the reader opens it.

/**
 * @typedef {{ step: number, name: string, isOpen: boolean, left: number, top: number }} StackButton
 * @typedef {object} StackedScene
 * @property {StackButton[]} stacks
 * @property {Record<number, number>} leads For each task in a stack, the first task of that stack.
 * @property {unknown[]} columns
 * @property {{ cardTop: number, cardHeight: number }} graph
 */

export class Stacks {
  /** @type {number | null} The step whose fan-out is open. */
  opened = null;
  /** @type {Record<number, number>} */
  #leads = {};
  #layer;
  #onToggle;

  /**
   * @param {HTMLElement} layer
   * @param {() => void} onToggle
   */
  constructor(layer, onToggle) {
    this.#layer = layer;
    this.#onToggle = onToggle;
  }

  /**
   * Put the buttons over a scene that has just been drawn.
   * @param {StackedScene} scene
   */
  show({ stacks, leads, columns, graph }) {
    this.#leads = leads;
    const buttons = stacks.map(({ step, name, isOpen, left, top }) => {
      const button = document.createElement("button");
      Object.assign(button, { ariaExpanded: String(isOpen), ariaLabel: name, title: name });
      button.dataset.control = `stack-${step}`;
      Object.assign(button.style, { left: `${(100 * left) / columns.length}%`, top: `${top}px` });
      if (isOpen) button.textContent = name;
      else {
        button.style.width = `${100 / columns.length}%`;
        button.style.height = `${graph.cardTop + graph.cardHeight + 4}px`;
      }
      button.addEventListener("click", () => {
        this.opened = isOpen ? null : step;
        this.#onToggle();
      });
      return button;
    });
    this.#layer.replaceChildren(...buttons);
  }

  /**
   * The task whose card stands for this one.
   * @param {number | null} task
   */
  shownAs(task) {
    return task === null ? null : (this.#leads[task] ?? task);
  }

  /** @param {number | null} task */
  isTop(task) {
    return task !== null && this.#leads[task] === task;
  }

  /**
   * The positions that Back, Next and Play stop at. The last is the resting picture.
   * @param {number} tasks
   */
  stops(tasks) {
    return Array.from({ length: tasks + 1 }, (_, position) => position).filter((each) => this.shownAs(each) === each);
  }
}

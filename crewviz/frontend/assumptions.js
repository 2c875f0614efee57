// The controls that change what a rehearsal assumes. Each has a `data-assume`, and changing it rehearses again.

export class Assumptions {
  /** @type {Map<string, string>} Values that the kernel has not been asked for yet. */
  #waiting = new Map();
  #busy = false;
  #root;
  #rehearse;

  /**
   * @param {HTMLElement} root
   * @param {(values: Record<string, string>) => Promise<void>} rehearse
   */
  constructor(root, rehearse) {
    this.#root = root;
    this.#rehearse = rehearse;
    root.addEventListener("change", ({ target }) => {
      if (target instanceof HTMLSelectElement) this.#ask(target);
    });
    root.addEventListener("click", ({ target }) => {
      const button = target instanceof Element && target.closest("button");
      if (button) this.#ask(button);
    });
  }

  /** A page that answers an earlier change must not undo what the reader has chosen since. */
  showWaiting() {
    for (const select of this.#root.querySelectorAll("select")) {
      const value = this.#waiting.get(select.dataset.assume ?? "");
      if (value !== undefined) select.value = value;
    }
  }

  /**
   * Arrow keys change a list at each press, so only the latest value waits for the rehearsal under way.
   * @param {HTMLSelectElement | HTMLButtonElement} control
   */
  async #ask({ dataset, value }) {
    if (!dataset.assume) return;
    this.#waiting.set(dataset.assume, value);
    if (this.#busy) return;
    this.#busy = true;
    while (this.#waiting.size) {
      const values = Object.fromEntries(this.#waiting);
      this.#waiting.clear();
      await this.#rehearse(values).catch(() => this.#showRunInView());
    }
    this.#busy = false;
  }

  /** After a refusal, which the host shows, the figures are still those of the old values. */
  #showRunInView() {
    for (const option of this.#root.querySelectorAll("option")) {
      if (option.closest("[data-assume]")) option.selected = option.defaultSelected;
    }
  }
}

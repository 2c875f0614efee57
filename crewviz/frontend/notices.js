// The one line under the headline where the explorer speaks for the kernel: an error, a wait or a question.

import { make } from "./elements.js";

const PATIENCE_MS = 3000;
const WAITING =
  "Waiting for the kernel. It is working on this, or busy with a cell. If it has stopped or was restarted, run the " +
  "cells again.";

export class Notices {
  #line;
  #unanswered = 0;

  /** @param {HTMLElement} line */
  constructor(line) {
    this.#line = line;
  }

  /**
   * Say so if an answer is slow to come, and show its error if it has one.
   * @template Answer
   * @param {Promise<Answer>} asked
   */
  async watch(asked) {
    const wait = () => this.#line.replaceChildren(make("p", { className: "cv-caveat cv-waiting" }, WAITING));
    const timer = setTimeout(wait, PATIENCE_MS);
    this.#unanswered++;
    try {
      return await asked;
    } catch (error) {
      const message = error instanceof Error ? error.message : String(error);
      this.#line.replaceChildren(make("p", { className: "cv-failure cv-complaint", role: "alert" }, message));
      throw error;
    } finally {
      clearTimeout(timer);
      if (--this.#unanswered === 0) this.#line.querySelector(".cv-waiting")?.remove();
    }
  }

  clear() {
    this.#line.replaceChildren();
  }

  /**
   * The focus starts on the answer that changes nothing.
   * @param {{ question: string, yes: string, no: string }} wording
   * @returns {Promise<boolean>}
   */
  ask({ question, yes, no }) {
    const [accept, decline] = [yes, no].map((words) => make("button", {}, words));
    const group = { className: "cv-caveat cv-question", role: "alertdialog", ariaLabel: question };
    this.#line.replaceChildren(make("p", group, make("span", {}, question), decline, accept));
    decline.focus();
    return new Promise((resolve) => {
      for (const button of [accept, decline]) {
        button.addEventListener("click", () => {
          this.clear();
          resolve(button === accept);
        });
      }
    });
  }
}

// Presentation mode, for the explorer and the quiz: it fills the window, and the keyboard stays inside it.

import { usableControls } from "./keyboard.js";

export class Presenting {
  #root;
  #ending = new AbortController();

  /**
   * @param {HTMLElement} root
   * @param {() => void} leave Called when the reader leaves with Esc, or the browser leaves full screen.
   */
  constructor(root, leave) {
    this.#root = root;
    const { signal } = this.#ending;
    document.addEventListener("fullscreenchange", () => document.fullscreenElement || leave(), { signal });
    root.addEventListener("keydown", (event) => {
      if (!this.isOn || event.defaultPrevented) return;
      if (event.key === "Tab") this.#wrapFocus(event);
      if (event.key !== "Escape") return;
      event.preventDefault();
      event.stopPropagation();
      leave();
    });
  }

  get isOn() {
    return this.#root.classList.contains("cv-presenting");
  }

  /**
   * It may be called again, as when the widget has since been put in the page.
   * @param {boolean} on
   */
  show(on) {
    const root = this.#root;
    if (on === this.isOn && on === root.matches(":popover-open")) return;
    root.classList.toggle("cv-presenting", on);
    // A popover lies above the whole page, even where full screen is refused.
    root.popover = on ? "manual" : null;
    if (on && root.isConnected) root.showPopover();
    if (!on && document.fullscreenElement === document.documentElement) document.exitFullscreen();
    if (root.isConnected) root.focus({ preventScroll: true });
  }

  /** A browser allows this only in answer to a click or a key. */
  askForFullScreen() {
    if (this.isOn) document.documentElement.requestFullscreen?.().catch(() => {});
  }

  destroy() {
    this.#ending.abort();
  }

  /** @param {KeyboardEvent} event */
  #wrapFocus(event) {
    const controls = usableControls(this.#root);
    const [edge, other] = event.shiftKey ? [controls[0], controls.at(-1)] : [controls.at(-1), controls[0]];
    if (event.target !== edge && !(event.shiftKey && event.target === this.#root)) return;
    event.preventDefault();
    other?.focus();
  }
}

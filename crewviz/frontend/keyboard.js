// Keeps the keyboard with the control that the reader is using, in every widget.

const FOCUSABLE = "button, input, select, textarea, summary, a[href], [tabindex]";

/**
 * A redrawn control is known again by this.
 * @param {HTMLElement} control
 */
function identity(control) {
  const { lmSuppressShortcuts, ...data } = control.dataset;
  const value = control instanceof HTMLButtonElement && !data.control ? control.value : "";
  return data.control ?? JSON.stringify([control.tagName, control.getAttribute("name"), value, data]);
}

/** @param {HTMLElement} control */
function isUsable(control) {
  return control.isConnected && !control.matches(":disabled") && control.checkVisibility();
}

/** @param {HTMLElement} root */
export function usableControls(root) {
  return /** @type {HTMLElement[]} */ ([...root.querySelectorAll(FOCUSABLE)]).filter(isUsable);
}

/**
 * While the focus is in `root`, the notebook's shortcuts are off, and no redrawing drops it. Esc gives it back.
 * @param {HTMLElement} root
 */
export function holdKeyboard(root) {
  /** @type {{ control: HTMLElement, name: string, twins: number, around: HTMLElement | null } | null} */
  let held = null;
  // Some hosts put a widget in a shadow tree.
  const focused = () => /** @type {Document | ShadowRoot} */ (root.getRootNode()).activeElement;
  const alike = (/** @type {string} */ name) =>
    /** @type {HTMLElement[]} */ ([...root.querySelectorAll(FOCUSABLE)]).filter((each) => identity(each) === name);

  root.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement)) return;
    // JupyterLab's shortcuts match the focused element itself, so each one must opt out: `x` would cut the cell.
    target.dataset.lmSuppressShortcuts = "true";
    const [name, around] = [identity(target), target.parentElement?.closest("[tabindex]")];
    held = { control: target, name, twins: alike(name).indexOf(target), around: /** @type {HTMLElement} */ (around) };
  });
  root.addEventListener("focusout", () =>
    queueMicrotask(() => {
      if (held && isUsable(held.control) && focused() !== held.control) held = null;
    }),
  );
  new MutationObserver(() => {
    if (!held || isUsable(held.control)) return;
    const { name, twins, around, control } = held;
    held = null;
    if (focused() !== control && ![document.body, null].some((each) => each === document.activeElement)) return;
    const heirs = [alike(name)[twins], around, root];
    heirs.find((each) => each && root.contains(each) && isUsable(each))?.focus({ preventScroll: true });
  }).observe(root, { subtree: true, childList: true, attributeFilter: ["disabled", "hidden", "class"] });

  root.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    event.stopPropagation();
    const cell = root.closest(".jp-Cell") ?? root.parentElement?.closest("[tabindex]");
    if (cell instanceof HTMLElement) cell.focus({ preventScroll: true });
  });
}

/**
 * Whether the key would scroll the focused part, which then comes before stepping.
 * @param {KeyboardEvent} event
 */
export function wouldScroll({ key, target }) {
  const pane = target instanceof Element && target.closest('[role="tabpanel"]');
  if (!pane) return false;
  if (key === "PageUp" || key === "Home") return pane.scrollTop > 0;
  return ["PageDown", "End"].includes(key) && pane.scrollTop + pane.clientHeight < pane.scrollHeight - 1;
}

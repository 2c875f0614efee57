// Keeps the keyboard with the control that the reader is using.

/**
 * JupyterLab's shortcuts match the focused element itself, so each one must opt out: `x` would cut the cell.
 * @param {HTMLElement} root
 */
export function claimKeys(root) {
  root.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLElement) target.dataset.lmSuppressShortcuts = "true";
  });
}

/**
 * Replace some controls, and give the focus to the new one with the same `data-control`, or else to `root`.
 * @param {HTMLElement} root
 * @param {() => void} replace
 */
export function keepingFocus(root, replace) {
  const before = document.activeElement;
  const wasInside = root.contains(before);
  replace();
  if (!wasInside || !(before instanceof HTMLElement) || before.isConnected) return;
  const successor = root.querySelector(`[data-control="${CSS.escape(before.dataset.control ?? "")}"]`);
  (successor instanceof HTMLElement ? successor : root).focus({ preventScroll: true });
}

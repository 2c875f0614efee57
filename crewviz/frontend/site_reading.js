// Keeps a reader's place among a lesson's predictions. The folds themselves need no script.

const reveals = [...document.querySelectorAll("details")].filter((fold) => fold.matches(".reveal"));
const revealAllButton = document.getElementById("show-all");

function revealAll() {
  for (const fold of reveals) fold.open = true;
}

/** Not every browser opens the folds round a link's target. */
function revealTarget() {
  const target = document.querySelector(":target");
  const closed = reveals.filter((fold) => !fold.open && fold.contains(target));
  for (const fold of closed) fold.open = true;
  if (closed.length) target?.scrollIntoView();
}

// Kept with the history entry: a reload or Back loses nothing, and a new visit asks again.
for (const [place, fold] of reveals.entries()) {
  fold.open ||= Boolean(history.state?.revealed?.[place]);
  fold.addEventListener("toggle", () => history.replaceState({ revealed: reveals.map(({ open }) => open) }, ""));
  // The second click of a double click would fold the answer away again.
  fold.querySelector("summary")?.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
}
revealAllButton?.removeAttribute("hidden");
revealAllButton?.addEventListener("click", revealAll);
addEventListener("beforeprint", revealAll);
addEventListener("hashchange", revealTarget);
revealTarget();

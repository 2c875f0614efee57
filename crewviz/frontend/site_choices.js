// An exercise that is answered by choosing. Python ran every combination, so this only shows the chosen one's outcome.

import { make } from "./elements.js";
import { packedFile, startParts, unpack } from "./site_parts.js";

/** @param {HTMLFormElement} form */
function keyOf(form) {
  const ways = [...form.querySelectorAll("fieldset")].map((group) =>
    [...group.querySelectorAll("input")].reduce((sum, box) => sum + (box.checked ? Number(box.value) : 0), 0),
  );
  return ways.join("-");
}

/**
 * Show new outputs in place of the old, which stay until the new ones have drawn, so that the page does not jump.
 * @param {HTMLElement} slot
 * @param {string} html
 */
async function replaceOutputs(slot, html) {
  const outputs = make("div", { innerHTML: html, className: "arriving" });
  slot.append(outputs);
  await startParts(outputs, true);
  for (const old of [...slot.children].filter((each) => each !== outputs)) {
    for (const part of old.querySelectorAll("figure.part")) part.dispatchEvent(new Event("replaced"));
    old.remove();
  }
  outputs.className = "";
}

/**
 * @param {HTMLElement} exercise
 * @param {HTMLFormElement} form
 */
async function showOutcome(exercise, form) {
  const key = keyOf(form);
  if (key === exercise.dataset.shown) return;
  const outcome = await unpack(await packedFile(`choices/${exercise.dataset.choices}/${key}.js`));
  for (const slot of exercise.querySelectorAll("[data-slot]")) {
    if (!(slot instanceof HTMLElement)) continue;
    const html = outcome[slot.dataset.slot ?? ""];
    if (!slot.matches("code")) await replaceOutputs(slot, html);
    else {
      // Code above the form may gain a line, and the form must stay under the reader's finger.
      const { top } = form.getBoundingClientRect();
      slot.innerHTML = html;
      scrollBy(0, form.getBoundingClientRect().top - top);
    }
  }
  exercise.dataset.shown = key;
}

for (const exercise of document.querySelectorAll("[data-choices]")) {
  const form = exercise.querySelector("form");
  if (!(exercise instanceof HTMLElement && form)) continue;
  const failure = make("p", { className: "aside needs-python", role: "alert" });
  exercise.dataset.shown = keyOf(form);
  let showing = Promise.resolve();
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", () => {
    showing = showing
      .then(() => showOutcome(exercise, form))
      .then(
        () => failure.remove(),
        (error) => form.appendChild(failure).replaceChildren(`This choice cannot be shown. ${error.message}`),
      );
  });
  for (const group of form.querySelectorAll("fieldset")) group.disabled = false;
}

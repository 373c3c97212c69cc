// Uses a report page as a reader would, and leaves what it saw in an output element, as JSON.

/** @type {(selector: string) => Element[]} */
const all = (selector) => [...document.querySelectorAll(selector)];

/**
 * Clicks the last mark that has this in it, and reads the panel.
 * @param {string} selector
 * @returns {string}
 */
function panelOf(selector) {
  all(`.mark ${selector}`)
    .at(-1)
    ?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  return all(".inspector")[0].textContent ?? "";
}

/**
 * Filters by the first Job, and lists the objects of the marks that are left, the selected one aside.
 * @returns {string[]}
 */
function filtered() {
  const filter = /** @type {HTMLSelectElement} */ (all("select")[0]);
  filter.value = [...filter.options].find((option) => option.value.startsWith("object job/"))?.value ?? "";
  filter.dispatchEvent(new Event("change"));
  return [...new Set(all(".mark:not(.selected) title").map((title) => title.textContent?.split(" ")[1] ?? ""))];
}

document.body.appendChild(document.createElement("output")).textContent = JSON.stringify({
  loaded: performance.getEntriesByType("resource").length,
  images: all("img").length,
  charts: all("figure svg").length,
  lanes: all(".names div").map((lane) => lane.textContent),
  arrows: all(".arrow").length,
  refusal: panelOf(".refused"),
  stale: panelOf(".stale"),
  filtered: filtered(),
});

// A table that is too wide for the page becomes a list of its rows, with each cell under the name of its column.

/**
 * @param {Element} frame
 * @returns {void}
 */
function fitTable(frame) {
  const names = [...frame.querySelectorAll("th")].map((it) => it.textContent ?? "");
  for (const cell of frame.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex];
  onWidth(frame, () => {
    frame.classList.remove("stacked");
    frame.classList.toggle("stacked", frame.scrollWidth > frame.clientWidth);
  });
}

document.querySelectorAll(".table").forEach(fitTable);

// A table that is too wide for the page is first set tighter, and then becomes a list of its rows, with each cell under
// the name of its column.

/**
 * @param {Element} frame
 * @returns {void}
 */
function fitTable(frame) {
  const names = [...frame.querySelectorAll("th")].map((it) => it.textContent ?? "");
  for (const head of frame.querySelectorAll("th")) head.replaceChildren(...breakable(head.textContent ?? ""));
  for (const cell of frame.querySelectorAll("td")) {
    cell.dataset.column = names[cell.cellIndex];
    const [mean, margin] = cell.textContent?.split(" ± ") ?? [];
    if (margin && cell.classList.contains("number"))
      cell.replaceChildren(mean, html("span", { class: "margin" }, ` ± ${margin}`));
  }
  onWidth(frame, () => {
    for (const layout of ["table", "table tight", "table stacked"]) {
      frame.className = layout;
      if (frame.scrollWidth <= frame.clientWidth) break;
    }
  });
}

document.querySelectorAll(".table").forEach(fitTable);

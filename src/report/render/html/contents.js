// Links under the title to the page's sections, each name once. A page with a summary has its links there.

/** @returns {void} */
function listContents() {
  const links = new Map();
  [...document.querySelectorAll("h2")].forEach((heading, at) => {
    heading.id = `section-${at}`;
    const name = heading.textContent ?? "";
    if (!links.has(name)) links.set(name, html("a", { href: `#${heading.id}` }, name));
  });
  if (links.size > 3 && !document.querySelector("article"))
    document.querySelector("header")?.append(html("nav", {}, ...links.values()));
}

listContents();

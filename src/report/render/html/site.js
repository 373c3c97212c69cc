// Draws each site, with who holds what at a time that a slider chooses.

/** @typedef {{path: string[], capacity: Record<string, number>, turns: number[]}} SiteLeaf */
/** @typedef {{levels: string[], leaves: Record<string, SiteLeaf>}} DrawnSite */
/** @typedef {{job: string, from: number, to: number | null, each: [string, number][], places: [number, number][]}} Stay */
/** @typedef {{sites: Record<string, DrawnSite>, stays: Stay[], cut_at: number | null}} SiteMap */
/** @typedef {{leaf: SiteLeaf, box: HTMLElement}} LeafBox */

const MOST_LEAVES_DRAWN = 10000;
const MOST_LEAVES_NAMED = 48;
const MOST_JOBS_LISTED = 24;

/**
 * Nests the leaves in their domains, from one depth down.
 * @param {LeafBox[]} boxes
 * @param {number} depth
 * @returns {HTMLElement[]}
 */
function nestDomains(boxes, depth) {
  if (depth === boxes[0].leaf.path.length - 1) return boxes.map(({ box }) => box);
  /** @type {Map<string, LeafBox[]>} */
  const domains = new Map();
  for (const box of boxes) {
    const name = box.leaf.path[depth];
    (domains.get(name) ?? domains.set(name, []).get(name))?.push(box);
  }
  return [...domains].map(([name, own]) =>
    html("div", { class: "domain" }, html("small", {}, name), ...nestDomains(own, depth + 1)),
  );
}

/**
 * The first time at which the most Pods are assigned.
 * @param {Stay[]} stays
 * @returns {number}
 */
function busiestTime(stays) {
  /** @type {Map<number, number>} */
  const changes = new Map();
  for (const { from, to, places } of stays) {
    const pods = places.reduce((sum, [, count]) => sum + count, 0);
    changes.set(from, (changes.get(from) ?? 0) + pods);
    if (to !== null) changes.set(to, (changes.get(to) ?? 0) - pods);
  }
  let [level, most, busiest] = [0, 0, 0];
  for (const [time, change] of [...changes].sort(([a], [b]) => a - b)) {
    level += change;
    if (level > most) [most, busiest] = [level, time];
  }
  return busiest;
}

/**
 * Fills each leaf with the share of a resource that each job holds.
 * @param {Map<number, LeafBox>} boxes
 * @param {Stay[]} present
 * @param {{time: number, resource: string, colour: (job: string) => string}} view
 * @returns {void}
 */
function fillLeaves(boxes, present, { time, resource, colour }) {
  for (const { leaf, box } of boxes.values()) {
    const serves = leaf.turns.filter((turn) => turn <= time).length % 2 === 1;
    box.classList.toggle("out", !serves);
    box.title = `${leaf.path.join(" / ")}: ${serves ? `${leaf.capacity[resource] ?? 0} ${resource}` : "out of service"}`;
    box.firstElementChild?.replaceChildren();
  }
  for (const { job, each, places } of present) {
    const amount = each.find(([name]) => name === resource)?.[1] ?? 0;
    for (const [number, pods] of places) {
      const held = boxes.get(number);
      if (!held) continue;
      const share = (100 * amount * pods) / (held.leaf.capacity[resource] || Infinity);
      held.box.firstElementChild?.append(html("i", { "data-job": job, style: `height:${share}%;${colour(job)}` }));
      held.box.title += `\n${job}: ${pods} Pod${pods === 1 ? "" : "s"}, ${Number((amount * pods).toFixed(3))} ${resource}`;
    }
  }
}

/**
 * @param {Stay[]} present
 * @param {(job: string) => string} colour
 * @returns {Child[]}
 */
function listHolders(present, colour) {
  /** @type {Map<string, number>} */
  const pods = new Map();
  for (const { job, places } of present) for (const [, count] of places) pods.set(job, (pods.get(job) ?? 0) + count);
  const listed = [...pods].sort(([, a], [, b]) => b - a).slice(0, MOST_JOBS_LISTED);
  const entries = listed.map(([job, count]) =>
    html(
      "span",
      { "data-job": job },
      html("i", { style: colour(job) }),
      `${job} (${count} Pod${count === 1 ? "" : "s"})`,
    ),
  );
  const others = pods.size - listed.length;
  return pods.size === 0 ? ["Nothing is assigned."] : [...entries, others > 0 ? `and ${others} more` : ""];
}

/**
 * @param {DrawnSite} site
 * @returns {Map<number, LeafBox>}
 */
function drawLeaves(site) {
  const order = new Intl.Collator("en", { numeric: true });
  const leaves = Object.entries(site.leaves).sort(([, a], [, b]) => order.compare(a.path.join("/"), b.path.join("/")));
  const isNamed = leaves.length <= MOST_LEAVES_NAMED;
  return new Map(
    leaves.slice(0, MOST_LEAVES_DRAWN).map(([number, leaf]) => {
      const name = isNamed ? [html("small", {}, leaf.path[leaf.path.length - 1])] : [];
      return [
        Number(number),
        { leaf, box: html("div", { class: isNamed ? "leaf named" : "leaf" }, html("div"), ...name) },
      ];
    }),
  );
}

/**
 * Dims all but the job under the pointer.
 * @param {HTMLElement} figure
 * @returns {void}
 */
function followPointer(figure) {
  figure.addEventListener("pointerover", ({ target }) => {
    const job = target instanceof Element ? target.closest("[data-job]")?.getAttribute("data-job") : null;
    for (const mark of figure.querySelectorAll("[data-job]")) {
      mark.classList.toggle("dimmed", Boolean(job) && mark.getAttribute("data-job") !== job);
    }
  });
}

/**
 * @param {string} flavor
 * @param {DrawnSite} site
 * @param {SiteMap} map
 * @returns {HTMLElement}
 */
function drawSite(flavor, site, { stays: all, cut_at }) {
  const [boxes, leaves] = [drawLeaves(site), Object.values(site.leaves)];
  const stays = all.filter(({ places }) => places.some(([number]) => boxes.has(number)));
  const moments = [...stays.flatMap(({ from, to }) => [from, to ?? from]), ...leaves.flatMap(({ turns }) => turns)];
  const times = [...new Set(moments)].filter((time) => time < (cut_at ?? Infinity)).sort((a, b) => a - b);
  const hues = new Map([...new Set(stays.map(({ job }) => job))].map((job, at) => [job, (215 + at * 137.5) % 360]));
  const colour = (/** @type {string} */ job) => `background:oklch(0.68 0.14 ${hues.get(job)})`;
  const asked = new Set(stays.flatMap(({ each }) => each.map(([name]) => name)));
  const resources = [...asked.add("pods")].sort((a, b) => Number(a === "pods") - Number(b === "pods"));
  const choice = html("select", { "aria-label": "resource" }, ...resources.map((name) => html("option", {}, name)));
  const start = Math.max(0, times.indexOf(busiestTime(stays)));
  const slider = html("input", { type: "range", max: times.length - 1, value: start, "aria-label": "time" });
  const [clock, holders] = [html("output"), html("div", { class: "holders" })];
  const show = () => {
    const time = times[slider.valueAsNumber] ?? 0;
    const present = stays.filter(({ from, to }) => from <= time && time < (to ?? Infinity));
    fillLeaves(boxes, present, { time, resource: choice.value, colour });
    holders.replaceChildren(...listHolders(present, colour));
    clock.value = `at ${time} s`;
  };
  const notes = [
    `Levels: ${site.levels.join(", ")}. A hatched box is absent, cordoned or not ready.`,
    leaves.length > boxes.size ? `Only the first ${boxes.size} are drawn.` : "",
    cut_at === null ? "" : `The run is drawn up to ${cut_at} s.`,
  ];
  const caption = html("figcaption", {}, html("b", {}, `Flavor ${flavor}`), choice, slider, clock);
  const plan = html("div", { class: "plan" }, ...nestDomains([...boxes.values()], 0));
  const figure = html("figure", {}, caption, plan, holders, html("small", {}, notes.join(" ")));
  figure.addEventListener("input", show);
  followPointer(figure);
  show();
  return figure;
}

eachSection("site", (section, /** @type {SiteMap} */ map) => {
  const sites = Object.entries(map.sites).filter(([, site]) => Object.keys(site.leaves).length > 0);
  section.append(...sites.map(([flavor, site]) => drawSite(flavor, site, map)));
});

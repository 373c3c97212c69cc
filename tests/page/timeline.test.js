// The timeline's filters, zoom and overview, and the panel under it.

import assert from "node:assert/strict";
import { test } from "node:test";

import { finding, open, overflows, panel, texts } from "./browser.js";

/** @typedef {import("puppeteer-core").Page} Page */

const LATE = finding("late-write-restores-admission");
const STUCK = ["run", "scenarios/partial-admission/at-minimum.ron"];
const LOAD = ["run", "scenarios/load/mixed.ron"];

/**
 * @param {Page} page
 * @returns {Promise<{left: number, all: number, sight: number}>}
 */
function extent(page) {
  return page.$eval(".scroller", (it) => ({ left: it.scrollLeft, all: it.scrollWidth, sight: it.clientWidth }));
}

/**
 * Clicks the last mark that has this in it, and reads the panel.
 * @param {Page} page
 * @param {string} selector
 * @param {string} title
 * @returns {Promise<string>}
 */
async function inspect(page, selector, title = "") {
  await page.$$eval(
    `.mark:has(${selector})`,
    (marks, title) => {
      marks.findLast((it) => it.textContent?.startsWith(title))?.dispatchEvent(new MouseEvent("click"));
    },
    title,
  );
  return panel(page);
}

test("a timeline narrows to a controller by its list or by its lane's name", async () => {
  const page = await open(LATE);
  const all = await texts(page, ".names button");
  await page.select("[aria-label=Controller]", "component kueue");
  assert.deepEqual(
    await texts(page, ".names button"),
    all.filter((lane) => lane.startsWith("kueue")),
  );
  await page.focus(".names button::-p-text(kueue/job)");
  await page.keyboard.press("Enter");
  assert.deepEqual(await texts(page, ".names button"), ["kueue/job"]);
  assert.match(await panel(page), /^kueue\/job: /);
  await page.keyboard.press("Enter");
  assert.deepEqual(await texts(page, ".names button"), all);
});

test("the object filter keeps no mark of another object, and gives way to a story's line", async () => {
  const page = await open(LATE);
  await page.select("[aria-label=Object]", "object job/high");
  assert.deepEqual(
    new Set((await texts(page, ".mark title")).map((title) => title.split(" ")[1])),
    new Set(["job/high"]),
  );
  assert.match(await panel(page), /^\S+: \w+ job\/high/);
  await page.click(".story .harm");
  assert.match(await panel(page), /^kueue\/scheduler: patch workload\/job-low/);
  assert.equal(await page.$eval("select[aria-label=Object]", (list) => list.value), "");
});

test("a long timeline zooms by button, key and wheel", async () => {
  const page = await open(LOAD);
  const full = await extent(page);
  await page.click("[aria-label='Zoom out']");
  assert.ok(Math.abs((await extent(page)).all - full.all / 2) < 2 && full.all > 20 * full.sight);
  await page.focus(".scroller");
  await page.keyboard.press("0");
  assert.equal((await extent(page)).all, full.sight);
  await page.keyboard.press("+");
  assert.ok(Math.abs((await extent(page)).all - 2 * full.sight) < 3);
  await page.hover(".scroller");
  await page.keyboard.down("Control");
  await page.mouse.wheel({ deltaY: -100 });
  await page.waitForFunction(
    (least) => (document.querySelector(".scroller")?.scrollWidth ?? 0) > least,
    {},
    3 * full.sight,
  );
});

test("the overview moves a long timeline by mouse and by key", async () => {
  const page = await open(LOAD);
  await page.click(".overview");
  const { left, all, sight } = await extent(page);
  assert.ok(Math.abs((left + sight / 2) / all - 0.5) < 0.01);
  await page.keyboard.press("End");
  assert.equal((await extent(page)).left, all - sight);
  await page.waitForSelector(".overview[aria-valuenow='100']");
  await page.focus(".scroller");
  await page.keyboard.press("Home");
  assert.equal((await extent(page)).left, 0);
});

test("a long timeline says how many jobs it has marks of, and lists them in order", async () => {
  const page = await open(LOAD);
  const jobs = await texts(page, "option[value^='job ']");
  assert.match((await texts(page, ".timeline > p"))[0], new RegExp(`follows ${jobs.length} of its 1000 jobs`));
  assert.deepEqual(jobs, jobs.toSorted(new Intl.Collator("en", { numeric: true }).compare));
  assert.equal(
    (await texts(page, "figure text")).filter((text) => text.startsWith("Waiting Workloads in team-")).length,
    8,
  );
});

test("the arrow keys move along the marks and between the lanes", async () => {
  const page = await open(LATE);
  const opened = await panel(page);
  await page.focus(".scroller");
  await page.keyboard.press("ArrowLeft");
  assert.notEqual(await panel(page), opened);
  await page.keyboard.press("ArrowRight");
  assert.equal(await panel(page), opened);
  await page.keyboard.press("ArrowDown");
  const lanes = await texts(page, ".names button");
  assert.ok((await panel(page)).startsWith(`${lanes[lanes.indexOf("kueue/scheduler") + 1]}: `));
});

test("the panel gives a delay's length and leads to its end", async () => {
  const page = await open(LATE);
  await page.click(".story [data-kind=delay]");
  const [said, length, from, to] = (await panel(page)).match(/Delayed for (\S+) s, from (\S+) s until (\S+) s/) ?? [];
  assert.ok(Number(length) > 0 && Math.abs(Number(to) - Number(from) - Number(length)) < 0.001);
  await page.click("::-p-text(Go to its end)");
  assert.ok((await panel(page)).includes(`At ${to} s`) && (await panel(page)).includes(said ?? "?"));
});

test("the panel has the changes of a write whose reply was lost, of a delete and of a refusal", async () => {
  const lost = await open(finding("lost-reply-runs-uncharged"));
  assert.match(await inspect(lost, ".fault"), /its reply was lost.*QuotaReserved/s);
  assert.match(
    await inspect(await open(finding("recreated-job-strands-workload")), ".removed", "delete job/"),
    /was removed.*spec\./s,
  );
  const stuck = await open(STUCK);
  assert.match(await inspect(stuck, ".refused"), /denied the request.*spec\.suspend.*Caused by/s);
  assert.match(await inspect(await open(LATE), ".stale"), /Stale read of/);
});

test("a long chain of causes says that it goes on, and Enter walks up it", async () => {
  const page = await open(STUCK);
  await inspect(page, ".refused");
  const [more] = await texts(page, ".inspector .more");
  await page.click(".inspector .more");
  const chain = await texts(page, ".inspector li");
  assert.equal(chain.length, 12 + Number(more.match(/\d+/)));
  await page.focus(".inspector li button");
  for (const key of /** @type {const} */ (["Enter", "Enter"])) await page.keyboard.press(key);
  assert.deepEqual(await texts(page, ".inspector :focus"), [chain[2]]);
});

test("the panel starts each mark at its top", async () => {
  const page = await open(LATE);
  await inspect(page, ".created", "create workload/");
  assert.ok(await page.$eval(".inspector", (it) => ((it.scrollTop = 200), it.scrollTop > 0)));
  await inspect(page, ".created", "create job/");
  assert.deepEqual(await page.$eval(".inspector", (it) => [it.scrollTop, it.scrollHeight > it.clientHeight]), [
    0,
    true,
  ]);
});

for (const width of [390, 780, 1280]) {
  test(`nothing overflows or is cut off at ${width} px`, async () => {
    for (const args of [LATE, LOAD]) assert.deepEqual(await overflows(await open(args, { width })), []);
  });
}

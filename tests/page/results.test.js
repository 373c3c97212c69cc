// The pages of experiments, and the summaries of pages with several results.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { open, overflows, reconsim, scratch, texts } from "./browser.js";

const STRATEGIES = "clusterqueue/*:spec.queueingStrategy=StrictFIFO,BestEffortFIFO";
const EXPERIMENT = [
  "matrix",
  "scenarios/load/trace.ron",
  "--vary",
  STRATEGIES,
  "--vary",
  "load.intensity=1,1.1",
  "--seeds",
  "3",
];
const TWO_JOBS = readFileSync(new URL("../suite/data/two-jobs.ron", import.meta.url), "utf8");

/**
 * @param {string} name
 * @param {string} text
 * @returns {string}
 */
function file(name, text) {
  writeFileSync(join(scratch, name), text);
  return join(scratch, name);
}

test("an experiment plots each figure's intervals, and each cell's waits", async () => {
  const page = await open(EXPERIMENT);
  const count = async (/** @type {string} */ selector) => (await page.$$(selector)).length;
  assert.equal(await count("svg[aria-label='Time to admission, mean'] .interval"), 4);
  assert.equal(await count("svg[aria-label^='Time to admission, mean: change'] .interval"), 3);
  assert.equal(await count(".curve"), 4);
  await page.select("figure select", "Requests");
  assert.equal(await count("svg[aria-label=Requests] .interval"), 4);
});

test("an experiment's table keeps its columns on a laptop and on a tablet", async () => {
  for (const width of [780, 1280]) {
    const page = await open(EXPERIMENT, { width });
    assert.equal(await page.$eval(".table", (it) => it.classList.contains("stacked")), false, `${width} px`);
  }
});

test("a chart is saved by keyboard as an SVG that needs nothing from the page", async () => {
  const [page, path] = [await open(EXPERIMENT), join(scratch, "time-to-admission-mean.svg")];
  await page.focus("figure button");
  await page.keyboard.press("Enter");
  for (let waited = 0; !existsSync(path) && waited < 600; waited++) await setTimeout(100);
  assert.doesNotMatch(readFileSync(path, "utf8"), /var\(|undefined|NaN/);
  await page.goto(`file://${path}`);
  assert.equal(await page.evaluate(() => document.documentElement.tagName), "svg");
  assert.ok((await texts(page, "text")).includes("seconds (mean, 95% interval)"));
});

test("bytes have their units, and wasted writes their controllers, worst first", async () => {
  const text = TWO_JOBS.replaceAll(/\bcpu\b/g, "memory").replace(/nominalQuota: "?3"?/, "nominalQuota: 3Gi");
  const page = await open(["run", file("memory.ron", text)]);
  assert.ok((await texts(page, "svg[aria-label='Quota of memory'] text")).includes("3 GiB"));
  const wasted = await page.$$eval("h2", (headings) => {
    const table = headings.find((it) => it.textContent === "Wasted writes by controller")?.nextElementSibling;
    return [...(table?.querySelectorAll("td[data-column=wasted]") ?? [])].map((cell) => Number(cell.textContent));
  });
  assert.ok(wasted.length > 1);
  assert.deepEqual(
    wasted,
    wasted.toSorted((a, b) => b - a),
  );
});

test("a scenario's name stays text", async () => {
  const name = "</script><img src=x onerror=alert(1)>";
  const page = await open(["run", file("awkward.ron", TWO_JOBS.replace('"two-jobs"', JSON.stringify(name)))]);
  assert.ok((await texts(page, "h1"))[0].startsWith(name) && (await page.$$("img")).length === 0);
  assert.equal((await page.$$("figure svg")).length, 4);
});

const FOLDER = [
  "run",
  "scenarios/empty-updates",
  "scenarios/partial-admission/at-minimum.ron",
  "--set",
  "kueue=0.19.2",
];
const BROKEN = [
  ...FOLDER,
  file("failing.ron", TWO_JOBS.replace("steps: [", 'steps: [Expect("job/none", "spec.suspend", "true"),')),
];
/** @type {Record<string, () => string[]>} */
const SUMMARISED = {
  folder: () => BROKEN,
  search: () => [
    "explore",
    "scenarios/findings/late-write-restores-admission.ron",
    "--runs",
    "30",
    "--out",
    scratch,
    "--with",
    "empty-update-churn",
  ],
  hunt: () => ["hunt", "--set", "kueue=0.8.1", "--runs", "12", "--out", scratch],
  comparison: () => ["compare", "tests/suite/data/two-jobs.ron", join(scratch, "failing.ron")],
};

for (const [kind, command] of Object.entries(SUMMARISED)) {
  test(`the page of a ${kind} begins with its failures, and each row leads to its details`, async () => {
    const page = await open(command(), { width: 390 });
    const [standings, names] = [await texts(page, "#summary td:first-child"), await texts(page, "#summary a")];
    assert.equal(standings[0], "FAIL");
    assert.equal(standings.lastIndexOf("FAIL"), standings.filter((it) => it === "FAIL").length - 1);
    for (const [row, name] of names.entries()) {
      await page.focus(`#summary tr:nth-child(${row + 1}) a`);
      await page.keyboard.press("Enter");
      assert.ok((await texts(page, "article:target :is(h1, h2)"))[0].startsWith(name), name);
    }
    assert.deepEqual(await overflows(page), []);
    assert.doesNotMatch((await texts(page, "main"))[0], /--full tells/);
  });
}

test("a comparison of two folders begins with what only the second breaks", async () => {
  const [before, after] = ["--without", "--with"].map((flag) =>
    file(`${flag}.json`, reconsim([...FOLDER, flag, "empty-update-churn", "--format", "json"])),
  );
  const page = await open(["compare", before, after]);
  assert.deepEqual((await texts(page, "#summary tbody tr:first-child td")).slice(1, 3), ["holds", "violated"]);
});

for (const width of [390, 780]) {
  test(`nothing of an experiment overflows or is cut off at ${width} px`, async () => {
    assert.deepEqual(await overflows(await open(EXPERIMENT, { width })), []);
  });
}

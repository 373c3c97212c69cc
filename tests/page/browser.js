// Has the program write pages, and opens them in a browser.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

/** @typedef {import("puppeteer-core").Page} Page */

const ROOT = resolve(import.meta.dirname, "../..");
const PROGRAM = resolve(ROOT, process.env.RECONSIM ?? "target/debug/reconsim");
/** The names that each browser may have on the PATH, the likeliest first. */
const BROWSERS = {
  chrome: process.env.CHROMIUM ? [process.env.CHROMIUM] : ["chromium", "google-chrome"],
  firefox: process.env.FIREFOX ? [process.env.FIREFOX] : ["firefox-esr", "firefox"],
};

export const scratch = mkdtempSync(join(tmpdir(), "reconsim-page-"));
/** @type {Map<string, import("puppeteer-core").Browser>} */
const running = new Map();
/** @type {Map<string, string>} */
const written = new Map();
/** @type {string[]} */
const faults = [];

after(async () => {
  for (const browser of running.values()) await browser.close();
  rmSync(scratch, { recursive: true });
  assert.deepEqual(faults, []);
});

/**
 * Runs the program in the repository's root, and gives what it printed.
 * @param {string[]} args
 * @returns {string}
 */
export function reconsim(args) {
  const { status, stdout, stderr } = spawnSync(PROGRAM, args, { cwd: ROOT, encoding: "utf8", maxBuffer: 2 ** 28 });
  assert.ok(status !== null && status !== 2, stderr);
  return stdout;
}

/**
 * @param {string} name
 * @returns {string[]}
 */
export function finding(name) {
  return ["replay", `scenarios/findings/${name}.witness.ron`];
}

/**
 * Opens the page of a command. An error in its scripts, or a request for anything else, fails the file's tests.
 * @param {string[]} args
 * @param {{width?: number, browser?: keyof typeof BROWSERS, hash?: string}} options
 * @returns {Promise<Page>}
 */
export async function open(args, { width = 1280, browser = "chrome", hash = "" } = {}) {
  const path = written.get(args.join(" ")) ?? join(scratch, `${written.size}.html`);
  written.set(args.join(" "), path);
  if (!existsSync(path)) reconsim([...args, "--html", path]);
  if (!running.has(browser)) {
    const [executablePath] = spawnSync("which", BROWSERS[browser], { encoding: "utf8" }).stdout.split("\n");
    assert.ok(executablePath, `these tests need ${BROWSERS[browser].join(" or ")}`);
    /** @type {import("puppeteer-core").LaunchOptions} */
    const own =
      browser === "chrome"
        ? { args: ["--no-sandbox"], pipe: true, downloadBehavior: { policy: "allow", downloadPath: scratch } }
        : {};
    running.set(browser, await puppeteer.launch({ browser, executablePath, timeout: 180_000, ...own }));
  }
  const page = await /** @type {import("puppeteer-core").Browser} */ (running.get(browser)).newPage();
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("request", (request) => /^(file|data|about):/.test(request.url()) || faults.push(request.url()));
  await page.setViewport({ width, height: 900 });
  await page.goto(pathToFileURL(path).href + hash, { timeout: 180_000 });
  return page;
}

/**
 * The text of each element that matches.
 * @param {Page} page
 * @param {string} selector
 * @returns {Promise<string[]>}
 */
export function texts(page, selector) {
  return page.$$eval(selector, (all) => all.map((it) => it.textContent ?? ""));
}

/**
 * @param {Page} page
 * @returns {Promise<string>}
 */
export async function panel(page) {
  return (await texts(page, ".inspector"))[0];
}

/**
 * What reaches out of the window, or out of a box that would cut it off or make the reader scroll sideways.
 * @param {Page} page
 * @returns {Promise<string[]>}
 */
export function overflows(page) {
  return page.evaluate(() => {
    const boxes = [
      document.documentElement,
      ...document.querySelectorAll(".table, .inspector, .names button, figure > div"),
    ];
    const wide = boxes.filter((box) => box.scrollWidth > box.clientWidth + 1);
    const cut = [...document.querySelectorAll("figure text")].filter((label) => {
      const [own, frame] = [label, label.closest("svg") ?? label].map((it) => it.getBoundingClientRect());
      return own.left < frame.left || own.right > frame.right + 0.5 || own.top < frame.top || own.bottom > frame.bottom;
    });
    return [...wide, ...cut].map((it) => `${it.tagName} ${it.getAttribute("class")}: ${it.textContent?.slice(0, 60)}`);
  });
}

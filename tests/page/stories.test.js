// A story's lines lead to their marks, by mouse and by keyboard, and Back leads back.

import assert from "node:assert/strict";
import { test } from "node:test";

import { finding, open, panel, scratch, texts } from "./browser.js";

const RESTART = finding("restart-admits-over-quota");

for (const browser of /** @type {const} */ (["chrome", "firefox"])) {
  test(`a race opens on the write that does the harm, in ${browser}`, async () => {
    const page = await open(RESTART, { browser });
    assert.match(
      await panel(page),
      /^kueue\/scheduler: patch workload\/job-waiting-\w+ status changed.*QuotaReserved/s,
    );
    assert.match((await texts(page, ".story a[aria-current]"))[0], /does the harm.*Admitted=True/);
  });

  test(`every line of every story selects a mark of its own step and actor, in ${browser}`, async () => {
    for (const args of [
      RESTART,
      finding("late-write-restores-admission"),
      ["run", "scenarios/partial-admission/at-minimum.ron"],
    ]) {
      const page = await open(args, { browser });
      const misses = await page.$$eval(".story a", (links) =>
        links.flatMap((link) => {
          link.click();
          const said = document.querySelector(".inspector")?.textContent ?? "";
          const isAtStep =
            said.includes(`step ${link.dataset.step}`) || (link.dataset.kind === "local" && said.includes("Result:"));
          const isRight = isAtStep && said.startsWith(`${link.querySelector("b")?.textContent}: `) && link.ariaCurrent;
          return isRight && document.querySelector(".ring") ? [] : [link.textContent];
        }),
      );
      assert.deepEqual(misses, []);
      assert.ok((await texts(page, ".story")).length > (args[0] === "run" ? 1 : 0));
    }
  });

  test(`Tab and Enter reach a line, a click another, and Back returns to each, in ${browser}`, async () => {
    const page = await open(RESTART, { browser });
    const opened = await panel(page);
    await page.focus("nav a:last-child");
    for (const key of /** @type {const} */ (["Tab", "Tab", "Enter"])) await page.keyboard.press(key);
    assert.equal((await texts(page, ".story a[aria-current]"))[0], (await texts(page, ".story a"))[1]);
    const second = await panel(page);
    await page.click(".story a[data-kind=local]");
    assert.match(await panel(page), /^kueue: kueue is stopped/);
    for (const earlier of [second, opened]) {
      await page.evaluate(() => new Promise((done) => (addEventListener("popstate", () => done(0)), history.back())));
      assert.equal(await panel(page), earlier);
    }
  });
}

test("a line's address opens the page on its mark", async () => {
  const hash = await (await open(RESTART)).$eval("a[data-kind=delay]", (link) => link.hash);
  assert.match(await panel(await open(RESTART, { hash })), /Delayed for|The delay does not end/);
});

test("each story of a search selects in its own timeline", async () => {
  const page = await open(["explore", "scenarios/partial-admission/at-minimum.ron", "--runs", "2", "--out", scratch]);
  const before = await texts(page, ".inspector");
  await page.click("article:last-of-type .story a");
  const changed = (await texts(page, ".inspector")).map((text, at) => text !== before[at]);
  assert.ok(changed.length > 1);
  assert.deepEqual(
    changed,
    before.map((_, at) => at === before.length - 1),
  );
});

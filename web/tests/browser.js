// Opens reports as a reader does: from file://, in the Chromium named by CHROMIUM, with no network.
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export function launch() {
  return chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
}

/** `problems` collects every console message, exception, dialog and request for anything but the file itself. */
export async function openReport(browser, file, { fragment = "", ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true, ...options });
  const url = pathToFileURL(file).href;
  const problems = [];
  page.on("console", (message) => problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => problems.push(`exception: ${error.stack}`));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(`request: ${request.url()}`));
  page.on("dialog", (dialog) => {
    problems.push(`dialog: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url + fragment);
  await page.getByRole("tabpanel").waitFor();
  return { page, problems };
}

export async function openTab(page, name) {
  await page.getByRole("tab", { name }).click();
  await page.getByRole("tabpanel", { name }).waitFor();
}

export function card(page, name) {
  return page.getByRole("region", { name, exact: true });
}

/** What a card's chart plots: `x`, and each series by its label. */
export async function plotted(page, name) {
  await card(page, name).locator("canvas").waitFor();
  return card(page, name)
    .locator(".plot")
    .evaluate(({ chart }) =>
      Object.fromEntries(chart.series.map(({ label }, at) => [at ? label : "x", chart.data[at]])),
    );
}

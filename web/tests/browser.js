// Opens reports as a reader does, from file://, in a stock Chromium or Firefox that can reach no host.
import { pathToFileURL } from "node:url";
import puppeteer from "puppeteer-core";

// Both are told that the system's theme is dark.
const engines = {
  chromium: (downloads) => ({
    browser: "chrome",
    downloadBehavior: downloads && { policy: "allow", downloadPath: downloads },
    args: [
      "--no-sandbox",
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-domain-reliability",
      "--no-pings",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND",
      "--blink-settings=preferredColorScheme=0",
    ],
  }),
  firefox: (downloads) => ({
    browser: "firefox",
    env: { ...process.env, MOZ_DISABLE_NONLOCAL_CONNECTIONS: "1", MOZ_CRASHREPORTER_DISABLE: "1" },
    extraPrefsFirefox: {
      "app.normandy.enabled": false,
      "app.update.auto": false,
      "browser.region.network.url": "",
      "browser.region.update.enabled": false,
      "dom.push.connection.enabled": false,
      "extensions.systemAddon.update.enabled": false,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
      "network.dns.disabled": true,
      "network.proxy.type": 0,
      "network.trr.mode": 5,
      "toolkit.telemetry.enabled": false,
      "toolkit.telemetry.server": "",
      "dom.ipc.processPrelaunch.enabled": false,
      "layout.css.prefers-color-scheme.content-override": 0,
      "browser.download.alwaysOpenPanel": false,
      "browser.download.folderList": 2,
      "browser.download.dir": downloads ?? "",
    },
  }),
};

/** ENGINE is "chromium" or "firefox", and BROWSER the program. */
export function launch(downloads) {
  return puppeteer.launch({ executablePath: process.env.BROWSER, ...engines[process.env.ENGINE](downloads) });
}

/** One tab of the browser. Elements are named by a CSS selector and, if that is not enough, by a part of their text. */
export class Reader {
  /** Every console message, exception and dialog. The page's policy refuses requests, and logs each refusal. */
  problems = [];

  constructor(page) {
    this.page = page;
    page.setDefaultTimeout(20_000);
    page.on("console", (message) => this.problems.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => this.problems.push(`exception: ${error.stack}`));
    page.on("dialog", (dialog) => {
      this.problems.push(`dialog: ${dialog.message()}`);
      dialog.dismiss();
    });
  }

  async open(file, fields = {}, width = 1280) {
    await this.page.goto("about:blank");
    if (this.page.viewport().width !== width) await this.page.setViewport({ width, height: 800 });
    await this.page.goto(`${pathToFileURL(file)}#${new URLSearchParams(fields)}`);
    await this.find("[role=tabpanel]");
  }

  /** The page answers an event over the next frames: a render, then the sizes, then the charts. */
  settle() {
    return this.page.evaluate(async () => {
      for (let frame = 0; frame < 2; frame++)
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    });
  }

  async find(selector, text = "") {
    const first = (selector, text) =>
      [...document.querySelectorAll(selector)].find((element) => element.textContent.includes(text));
    try {
      return await this.page.waitForFunction(first, {}, selector, text);
    } catch (cause) {
      throw new Error(`found no ${selector} with "${text}"`, { cause });
    }
  }

  /** `read` runs in the page, on each of the elements that are there now. */
  async each(selector, read) {
    await this.settle();
    return this.page.evaluate(`[...document.querySelectorAll(${JSON.stringify(selector)})].map(${read})`);
  }

  texts(selector) {
    return this.each(selector, (element) => element.textContent);
  }

  /** Where an element is, once it is in the middle of the window. */
  async rectangle(selector, text) {
    await this.settle();
    return (await this.find(selector, text)).evaluate((element) => {
      (element.closest(".viewport") ?? element).scrollIntoView({ block: "center" });
      return element.getBoundingClientRect().toJSON();
    });
  }

  async click(selector, text) {
    const { x, y, width, height } = await this.rectangle(selector, text);
    await this.page.mouse.click(x + width / 2, y + height / 2);
    await this.settle();
  }

  async drag(from, to) {
    await this.page.mouse.move(...from);
    await this.page.mouse.down();
    await this.page.mouse.move(...to, { steps: 3 });
    await this.page.mouse.up();
  }

  async press(selector, ...keys) {
    await (await this.find(selector)).focus();
    for (const key of keys) {
      await this.page.keyboard.press(key);
      await this.settle();
    }
  }

  async type(selector, text) {
    await (await this.find(selector)).evaluate((input) => input.focus() ?? input.select());
    await this.page.keyboard.type(text);
  }

  /** `list` selects a drop-down list. */
  async choose(list, text) {
    const value = await (await this.find(`${list} option`, text)).evaluate((option) => option.value);
    await this.page.select(list, value);
  }

  async tab(label) {
    await this.click("[role=tab]", label);
    await this.find("[role=tab][aria-selected=true]", label);
  }
}

/** Selects by the name that a screen reader gives: a card, a tile or a control. */
export const named = (label) => `[aria-label=${JSON.stringify(label)}]`;

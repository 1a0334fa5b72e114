// What the parts of the page share. Users' text only ever becomes a text node, never markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const report = data.report;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const sumOfParts = (parts) => (parts === null ? null : sum(Object.values(parts)));
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

const TIME_UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];
const timeUnit = (ns) => TIME_UNITS.find(([size]) => ns >= size * 0.9995) ?? TIME_UNITS[3];

function timeText(ns) {
  const [size, unit] = timeUnit(ns);
  const value = ns / size;
  return `${value.toFixed(size === 1 ? 0 : (value < 99.95) + (value < 9.995))} ${unit}`;
}

// A moment, with enough digits to tell it from one that is `step` away.
function momentText(ns, step, latest = ns) {
  const [size, unit] = timeUnit(latest);
  const digits = clamp(Math.ceil(Math.log10(size / step) - 1e-9), 0, Math.log10(size));
  return `${(ns / size).toFixed(digits)} ${unit}`;
}

function sizeText(bytes, digits = 1) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = bytes < 1 ? 0 : Math.floor(Math.log2(bytes) / 10);
  return `${(bytes / 1024 ** power).toFixed(power > 0 ? digits : 0)} ${units[power]}`;
}

const countText = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
const percentText = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
const kindText = (kind) => (kind === "none" ? "unknown" : kind);

const colourVariable = (name) => `--${name.replaceAll(" ", "-")}`;
const colourOf = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(colourVariable(name)).trim();

function fillLegend(legend, names) {
  legend.replaceChildren(...names.map((name) => {
    const swatch = element("i", {});
    swatch.style.background = `var(${colourVariable(name)})`;
    return element("span", {}, swatch, kindText(name));
  }));
}

function showNotice(notice, sentences) {
  notice.hidden = sentences.length === 0;
  notice.textContent = sentences.join(" ");
}

// Hides the tip if `lines` is null.
function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = lines === null;
  if (lines !== null) {
    tip.replaceChildren(...lines.map((line) => element("div", {}, line)));
    tip.style.left = "0";
    const below = event.clientY + 16;
    const fits = below + tip.offsetHeight < innerHeight;
    tip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - tip.offsetWidth - 24)}px`;
    tip.style.top = `${fits ? below : event.clientY - tip.offsetHeight - 8}px`;
  }
}

// `describe` gets the pointer's place in the target, and returns lines or null. The function that
// this returns renews the tip, for when the target changes under a pointer that rests.
function offerTip(target, describe) {
  let pointer = null;
  const renew = () => {
    if (pointer !== null) {
      const { left, top } = target.getBoundingClientRect();
      showTip(pointer, describe(pointer.clientX - left, pointer.clientY - top));
    }
  };
  target.addEventListener("pointermove", (event) => {
    pointer = event;
    renew();
  });
  target.addEventListener("pointerleave", (event) => {
    pointer = null;
    showTip(event, null);
  });
  return renew;
}

// Sizes and clears a canvas, and returns a pen that draws in CSS pixels.
function freshPen(canvas, width, height) {
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

// The matrix of bytes between ranks, and the sizes of messages.

const kindsIn = (rows) => [...new Set(rows.map((row) => row.memory_kind))].sort();
const NO_MESSAGES = "No bytes were seen to go from one rank to another.";
const NOTHING = { count: 0, bytes: 0, blocks: 0 };

// What a row holds of the traffic that a menu has chosen. Blocks are the collectives' part.
function chosenPart(row, menu) {
  const blocks = { count: row.collective_count, bytes: row.collective_bytes };
  if (menu.value === "messages") {
    return { count: row.count - blocks.count, bytes: row.bytes - blocks.bytes, blocks: 0 };
  }
  const { count, bytes } = menu.value === "collectives" ? blocks : row;
  return { count, bytes, blocks: blocks.count };
}

function volumeText({ count, bytes, blocks }) {
  return `${counted(bytes, "byte")} in ` + [
    (count > blocks || blocks === 0) && counted(count - blocks, "message"),
    blocks > 0 && `${counted(blocks, "block")} of collectives`,
  ].filter(Boolean).join(" and ");
}

function trafficMenu(id, rows) {
  const menu = byId(id);
  menu.append(...["all", "messages", "collectives"].map((value) =>
    element("option", { value }, value)));
  menu.parentElement.hidden = !rows.some((row) => row.collective_count > 0);
  return menu;
}

// Returns the function that draws it.
function makeMatrix() {
  const MARGIN = { left: 52, top: 34, bottom: 34 };
  const canvas = byId("matrix");
  const choice = byId("matrix-kind");
  const traffic = trafficMenu("matrix-traffic", report.matrix);
  const step = data.ranksPerCell;
  const side = Math.ceil(report.job.ranks / step);
  let cells = new Map();
  let cellSize = 1;

  if (report.matrix.length === 0) {
    canvas.replaceWith(element("p", { className: "quiet" }, NO_MESSAGES));
    choice.parentElement.hidden = true;
    return () => {};
  }
  choice.append(element("option", { value: "" }, "all"),
    ...kindsIn(report.matrix).map((value) => element("option", { value }, kindText(value))));
  showNotice(byId("matrix-note"), step > 1 ? [`Aggregated: a cell joins ${step} ranks a side.`] : []);

  function addUpCells() {
    cells = new Map();
    for (const flow of report.matrix) {
      if (choice.value === "" || flow.memory_kind === choice.value) {
        const key = (flow.from / step) * side + flow.to / step;
        const { count, bytes, blocks } = cells.get(key) ?? NOTHING;
        const part = chosenPart(flow, traffic);
        if (part.count > 0) {
          cells.set(key,
            { count: count + part.count, bytes: bytes + part.bytes, blocks: blocks + part.blocks });
        }
      }
    }
  }

  function drawAxes(pen, length) {
    pen.fillStyle = colourOf("quiet");
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(34 / cellSize)));
    for (let i = 0; i < side; i += every) {
      pen.textAlign = "center";
      pen.fillText(i * step, (i + 0.5) * cellSize, -8);
      pen.textAlign = "right";
      pen.fillText(i * step, -6, (i + 0.5) * cellSize);
    }
    pen.textAlign = "center";
    pen.fillText("to rank", length / 2, -26);
    pen.rotate(-Math.PI / 2);
    pen.fillText("from rank", -length / 2, 8 - MARGIN.left);
    pen.rotate(Math.PI / 2);
  }

  function drawScale(pen, length, colour, most) {
    const shades = pen.createLinearGradient(0, 0, length, 0);
    shades.addColorStop(0, `${colour}26`);
    shades.addColorStop(1, colour);
    pen.fillStyle = shades;
    pen.fillRect(0, length + 8, length, 8);
    pen.fillStyle = colourOf("quiet");
    pen.textAlign = "left";
    pen.fillText("0", 0, length + 26);
    pen.textAlign = "right";
    pen.fillText(sizeText(most), length, length + 26);
  }

  function draw() {
    addUpCells();
    const room = Math.min(canvas.parentElement.clientWidth - 40 - MARGIN.left, 450);
    cellSize = clamp(Math.floor(room / side), 1, 72);
    const length = cellSize * side;
    const pen = freshPen(canvas, MARGIN.left + length, MARGIN.top + length + MARGIN.bottom);
    const most = largest([...cells.values()].map((cell) => cell.bytes));
    const colour = colourOf(choice.value || "host");
    const ink = colourOf("text");
    const inner = cellSize - (cellSize > 5 ? 1 : 0);
    pen.translate(MARGIN.left, MARGIN.top);
    pen.fillStyle = colourOf("stripe");
    pen.fillRect(0, 0, length, length);
    pen.textAlign = "center";
    for (const [key, { bytes }] of cells) {
      const [x, y] = [(key % side) * cellSize, Math.floor(key / side) * cellSize];
      const share = bytes / Math.max(most, 1);
      pen.globalAlpha = 0.15 + 0.85 * share;
      pen.fillStyle = colour;
      pen.fillRect(x, y, inner, inner);
      pen.globalAlpha = 1;
      if (cellSize >= 62) {
        pen.fillStyle = share > 0.7 ? "#fff" : ink;
        pen.fillText(sizeText(bytes), x + inner / 2, y + inner / 2);
      }
    }
    drawAxes(pen, length);
    drawScale(pen, length, colour, most);
    renewTip();
  }

  function ranksText(index) {
    const last = Math.min((index + 1) * step, report.job.ranks) - 1;
    return last === index * step ? `rank ${last}` : `ranks ${index * step}–${last}`;
  }

  const renewTip = offerTip(canvas, (x, y) => {
    const to = Math.floor((x - MARGIN.left) / cellSize);
    const from = Math.floor((y - MARGIN.top) / cellSize);
    if (Math.min(from, to) < 0 || Math.max(from, to) >= side) {
      return null;
    }
    return [`${ranksText(from)} to ${ranksText(to)}`,
      volumeText(cells.get(from * side + to) ?? NOTHING)];
  });
  choice.onchange = traffic.onchange = draw;
  return draw;
}

function sizeClassText(least) {
  return least < 2 ? `${least} B` : `${sizeText(least, 0)} to < ${sizeText(2 * least, 0)}`;
}

function makeSizes() {
  const choice = byId("sizes-measure");
  const traffic = trafficMenu("sizes-traffic", report.sizes);
  if (report.sizes.length === 0) {
    byId("sizes").replaceWith(element("p", { className: "quiet" }, NO_MESSAGES));
    choice.parentElement.hidden = true;
    return;
  }

  function barOf(row, most) {
    const bar = element("div", {});
    bar.style.width = `${(100 * row[choice.value]) / most}%`;
    bar.style.background = `var(${colourVariable(row.memory_kind)})`;
    offerTip(bar, () => [`${sizeClassText(row.size_class)}, ${kindText(row.memory_kind)} memory`,
      volumeText(row)]);
    return bar;
  }

  function fill() {
    const chosen = report.sizes.map((row) => ({ ...row, ...chosenPart(row, traffic) }))
      .filter((row) => row.count > 0);
    const classes = [...new Set(chosen.map((row) => row.size_class))].map((least) =>
      chosen.filter((row) => row.size_class === least));
    const totals = classes.map((rows) => sum(rows.map((row) => row[choice.value])));
    const format = choice.value === "bytes" ? sizeText : countText;
    byId("sizes").replaceChildren(...classes.flatMap((rows, i) => [
      element("span", {}, sizeClassText(rows[0].size_class)),
      element("div", {}, ...rows.map((row) => barOf(row, largest(totals) || 1))),
      element("span", {}, format(totals[i])),
    ]));
  }

  fillLegend(byId("sizes-legend"), kindsIn(report.sizes));
  choice.onchange = traffic.onchange = fill;
  fill();
}

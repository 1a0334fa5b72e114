// Draws a view of the timeline: the rows that are scrolled in, between two moments.

const AXIS_HEIGHT = 22;
const ACTIVITIES_PER_LANE = 4;
const MOST_ARROWS_DRAWN = 1500;
const RANGE_HEIGHT = 14;
const FADED = 0.2; // what a search does not find

const xOf = (view, ns) =>
  view.gutter + ((ns - view.from) / (view.to - view.from)) * (view.width - view.gutter);
const momentAt = (view, x) =>
  view.from + ((x - view.gutter) / (view.width - view.gutter)) * (view.to - view.from);
const isInView = (view, span) => span.end >= view.from && span.start <= view.to;
const edgeOf = (view, ns) => clamp(xOf(view, ns), view.gutter, view.width);

// A row has a strip for each level of its ranges, and its calls below them.
const levelsShown = (view, lane) => (view.showsRanges ? lane.levels : 0);
const topOf = (view, lane) => lane.top - view.scroll;
const callsTopOf = (view, lane) => lane.bottom - view.rowHeight - view.scroll;
const laneAt = (view, y) => view.rows.find((lane) => y + view.scroll < lane.bottom);

function bandOf(view, lane, level) {
  const gap = view.rowHeight >= 16 ? 3 : 1;
  return level === undefined ? [callsTopOf(view, lane) + gap, view.rowHeight - 2 * gap]
    : [topOf(view, lane) + level * RANGE_HEIGHT + 1, RANGE_HEIGHT - 1];
}

// The activities of a bin, each with its share of the bin's time.
function sharesOf(timeline, lane, bin) {
  const first = lane.isStream ? ACTIVITIES_PER_LANE : 0;
  return timeline.activities.slice(first, first + ACTIVITIES_PER_LANE).map((activity, i) => {
    const level = lane.bins.charCodeAt(bin * ACTIVITIES_PER_LANE + i) - timeline.firstLevel;
    return { activity, share: level / timeline.fullLevel || 0 };
  });
}

function ticksOf(view) {
  const least = Math.max(1, ((view.to - view.from) * 120) / (view.width - view.gutter));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= least);
  const moments = [];
  for (let ns = Math.ceil(view.from / step) * step; ns <= view.to; ns += step) {
    moments.push(ns);
  }
  return { step, moments };
}

function drawAxis(view, colours) {
  const pen = freshPen(byId("axis"), view.width, AXIS_HEIGHT);
  const { step, moments } = ticksOf(view);
  pen.fillStyle = colours.quiet;
  for (const ns of moments) {
    const x = Math.round(xOf(view, ns));
    const text = momentText(ns, step, view.to);
    pen.fillRect(x, AXIS_HEIGHT - 14, 1, 14);
    if (x + 4 + pen.measureText(text).width <= view.width) {
      pen.fillText(text, x + 4, AXIS_HEIGHT - 9);
    }
  }
}

// How much of each column of pixels each colour covers. What is narrower than a pixel is added up
// here, so that a dense stretch shows its true mixture and not whatever was drawn last.
class Coverage {
  constructor(view) {
    this.width = Math.ceil(view.width);
    this.columns = new Map();
  }

  add(colour, left, right, share = 1) {
    if (!this.columns.has(colour)) {
      this.columns.set(colour, new Float32Array(this.width));
    }
    const columns = this.columns.get(colour);
    for (let x = Math.max(0, Math.floor(left)); x < right && x < this.width; x++) {
      columns[x] += (Math.min(right, x + 1) - Math.max(left, x)) * share;
    }
  }

  // Whatever is there gets `least` pixels, so that a short call is not overlooked.
  draw(pen, colours, top, height, least) {
    const filled = new Float32Array(this.width);
    for (const [colour, columns] of [...this.columns].sort(([a], [b]) => a.localeCompare(b))) {
      pen.fillStyle = colours[colour];
      columns.forEach((share, x) => {
        if (share > 0) {
          const part = clamp(share * height, filled[x] ? 0 : least, height - filled[x]);
          filled[x] += part;
          pen.fillRect(x, top + height - filled[x], 1, part);
        }
      });
    }
  }
}

function coverBins(coverage, view, timeline, lane) {
  const binAt = (ns) => Math.floor((ns - timeline.from) / timeline.binWidth);
  const end = Math.min(binAt(view.to) + 1, lane.bins.length / ACTIVITIES_PER_LANE);
  for (let bin = Math.max(0, binAt(view.from)); bin < end; bin++) {
    const start = timeline.from + bin * timeline.binWidth;
    for (const { activity, share } of sharesOf(timeline, lane, bin)) {
      if (share > 0) {
        coverage.add(activity, xOf(view, start), xOf(view, start + timeline.binWidth), share);
      }
    }
  }
}

function drawCaption(pen, text, colour, left, right, top, height) {
  if (right - left < 40 || height < 12) {
    return;
  }
  pen.save();
  pen.beginPath();
  pen.rect(left, top, right - left - 3, height);
  pen.clip();
  pen.fillStyle = colour;
  pen.fillText(text, left + 4, top + height / 2 + 0.5);
  pen.restore();
}

function drawRanges(pen, view, lane, colours) {
  for (const range of lane.ranges.filter((one) => isInView(view, one))) {
    const [left, right] = [edgeOf(view, range.start), edgeOf(view, range.end)];
    const [top, height] = bandOf(view, lane, range.level);
    pen.globalAlpha = isWanted(view, range) ? 1 : FADED;
    pen.fillStyle = colours.range;
    pen.fillRect(left, top, Math.max(right - left - 1, 0.5), height);
    drawCaption(pen, range.label, colours.text, left, right, top, height);
  }
}

function drawSpans(pen, view, timeline, lane, colours) {
  const [top, height] = bandOf(view, lane);
  const [found, others] = [new Coverage(view), new Coverage(view)];
  const wide = [];
  if (lane.bins !== undefined) {
    coverBins(view.wanted === "" ? found : others, view, timeline, lane);
  }
  for (const span of lane.spans.filter((one) => isInView(view, one))) {
    const [left, waited, right] =
      [span.start, span.start + span.wait, span.end].map((ns) => edgeOf(view, ns));
    const coverage = isWanted(view, span) ? found : others;
    if (right - left >= 3) {
      wide.push({ span, left, waited, right });
    } else {
      coverage.add("waiting", left, waited);
      coverage.add(span.activity, waited, Math.max(right, waited + 0.001));
    }
  }
  for (const coverage of [others, found]) {
    pen.globalAlpha = coverage === found ? 1 : FADED;
    coverage.draw(pen, colours, top, height, lane.bins === undefined ? height / 3 : 1);
  }
  for (const { span, left, waited, right } of wide) {
    const waitedTo = Math.min(waited, right - 0.5);
    pen.globalAlpha = isWanted(view, span) ? 1 : FADED;
    pen.fillStyle = colours.waiting;
    pen.fillRect(left, top, waitedTo - left, height);
    pen.fillStyle = colours[span.activity];
    pen.fillRect(waitedTo, top, right - 0.5 - waitedTo, height);
    drawCaption(pen, span.label, "#fff", left, right, top, height);
  }
  pen.globalAlpha = 1;
}

// It runs under the calls. Its changes of row are left out where they would hide everything.
function drawCriticalPath(pen, view, allLegs, colours) {
  const legs = allLegs.filter((leg) => isInView(view, leg));
  const yOf = (leg) => leg.lane.bottom - view.scroll - 3;
  pen.fillStyle = colours["critical path"];
  legs.forEach((leg, i) => {
    const [left, right] = [edgeOf(view, leg.start), edgeOf(view, leg.end)];
    pen.fillRect(left, yOf(leg), right - left, 3);
    if (legs.length <= 100 && legs[i + 1]?.start === leg.end) {
      pen.fillRect(right - 0.5, yOf(leg) + 1.5, 1, yOf(legs[i + 1]) - yOf(leg));
    }
  });
}

// A frame, and a flag with the name if the span is too narrow to show it.
function drawMark(pen, view, span, colour, colours) {
  if (span === null || !isInView(view, span) || !view.rows.includes(span.lane)) {
    return;
  }
  const [top, height] = bandOf(view, span.lane, span.level);
  const [left, right] = [edgeOf(view, span.start), edgeOf(view, span.end)];
  pen.strokeStyle = pen.fillStyle = colour;
  pen.lineWidth = 2;
  pen.strokeRect(left - 1, top, right - left + 2, height);
  const width = pen.measureText(span.label).width + 12;
  if (right - left < width || height < 12) {
    const x = right + width < view.width ? right + 2 : Math.max(left - 2 - width, view.gutter);
    const y = clamp(top + height / 2 - 7, 0, view.height - 14);
    pen.fillRect(x, y, width, 14);
    drawCaption(pen, span.label, colours.card, x, x + Math.max(width, 40), y, 14);
  }
}

// Arrows end near the edges of rows, clear of the captions.
const edgeFacing = (view, lane, other) =>
  callsTopOf(view, lane) + view.rowHeight * (other.top >= lane.top ? 0.8 : 0.2);

// Returns the lines that it drew, for the pointer to find, and how many arrows were in view.
function drawArrows(pen, view, arrows, colours) {
  const inView = arrows.filter((arrow) => arrow.received >= view.from && arrow.sent <= view.to);
  const stride = Math.ceil(inView.length / MOST_ARROWS_DRAWN);
  const lines = inView.filter((_, i) => i % stride === 0).map((arrow) => ({
    arrow,
    x0: xOf(view, arrow.sent),
    y0: edgeFacing(view, arrow.from, arrow.to),
    x1: xOf(view, arrow.received),
    y1: edgeFacing(view, arrow.to, arrow.from),
  }));
  pen.strokeStyle = pen.fillStyle = colours.arrow;
  pen.globalAlpha = clamp(120 / lines.length, 0.18, 0.75);
  for (const { x0, y0, x1, y1 } of lines) {
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    pen.stroke();
    if (lines.length <= 300) {
      const angle = Math.atan2(y1 - y0, x1 - x0);
      pen.beginPath();
      pen.moveTo(x1, y1);
      for (const turn of [-0.4, 0.4]) {
        pen.lineTo(x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn));
      }
      pen.fill();
    }
  }
  pen.globalAlpha = 1;
  return { lines, inView: inView.length };
}

function drawTimeline(view, timeline, arrows, legs) {
  const names = [...timeline.activities, "waiting", "arrow", "text", "quiet", "stripe", "line",
    "card", "critical path", "culprit"];
  const colours = Object.fromEntries(names.map((name) => [name, colourOf(name)]));
  const pen = freshPen(byId("lanes"), view.width, view.height);
  const rows = view.rows.filter((lane) =>
    lane.bottom > view.scroll && lane.top < view.scroll + view.height);
  drawAxis(view, colours);
  pen.font = `${Math.min(11, view.rowHeight - 1)}px system-ui, sans-serif`;
  for (const lane of rows) {
    const top = callsTopOf(view, lane);
    if (lane.rank % 2 === 0) {
      pen.fillStyle = colours.stripe;
      pen.fillRect(0, topOf(view, lane), view.width, lane.bottom - lane.top);
    }
    pen.fillStyle = lane.isStream ? colours.quiet : colours.text;
    pen.fillText(lane.title, lane.isStream ? 14 : 4, top + view.rowHeight / 2, view.gutter - 20);
  }
  pen.beginPath();
  pen.rect(view.gutter, 0, view.width, view.height);
  pen.clip();
  pen.fillStyle = colours.line;
  for (const ns of ticksOf(view).moments) {
    pen.fillRect(Math.round(xOf(view, ns)), 0, 1, view.height);
  }
  pen.font = "11px system-ui, sans-serif";
  for (const lane of rows) {
    if (view.showsRanges) {
      drawRanges(pen, view, lane, colours);
    }
    drawSpans(pen, view, timeline, lane, colours);
  }
  drawCriticalPath(pen, view, legs, colours);
  const drawn = drawArrows(pen, view, arrows, colours);
  drawMark(pen, view, view.culprit, colours.culprit, colours);
  drawMark(pen, view, view.selected, colours.text, colours);
  return drawn;
}

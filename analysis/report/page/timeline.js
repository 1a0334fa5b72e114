// The timeline's data, its view, and what the pointer and the keys do to that.

const NARROWEST_VIEW = 20;
const TALLEST_VIEW = 660;
const THINNEST_ROW = 10;
const WAIT_TEXTS = {
  late_sender: "to send",
  late_receiver: "to receive",
  collective: "to arrive",
  fence: "to reach the fence",
  lock: "to unlock",
};

function titleOf(lane) {
  const own = lane.name.replace(`rank ${lane.rank} `, "");
  if (lane.isStream) {
    return own.replace(/ \d{5,}$/, ""); // such a number is an address; the tip has it
  }
  return own === "thread 0" ? `rank ${lane.rank}` : `rank ${lane.rank} ${own}`;
}

// Turns the rows that html.c wrote into objects. Returns the arrows; spans go to their lanes.
function unpackTimeline(timeline) {
  const { lanes, labels } = timeline;
  lanes.forEach((lane) => Object.assign(lane, { title: titleOf(lane), spans: [], ranges: [] }));
  for (const row of timeline.spans) {
    const [lane = 0, start = 0, length = 0, activity = 0, label = 0, bytes = 0, kind = 0, path = 0,
      wait = 0, waitKind = 0, culprit = 0] = row;
    const span = {
      start, end: start + length, bytes, wait, culprit,
      activity: timeline.activities[activity],
      label: labels[label],
      kind: timeline.kinds[kind],
      path: timeline.paths[path],
      waitKind: timeline.waits[waitKind],
    };
    lanes[lane][span.activity === "range" ? "ranges" : "spans"].push(span);
  }
  // Inner spans come after outer ones, and so are drawn over them.
  const outerFirst = (a, b) => a.start - b.start || b.end - a.end;
  lanes.forEach((lane) => [lane.spans, lane.ranges].forEach((spans) => spans.sort(outerFirst)));
  return timeline.arrows.map(([from = 0, to = 0, sent = 0, received = 0, bytes = 0, label = 0,
    tag = 0]) => ({ from: lanes[from], to: lanes[to], sent, received, bytes, tag,
    communicator: labels[label] }));
}

function aggregationSentences(timeline) {
  const sentences = [];
  if (timeline.spansSeen > timeline.spans.length) {
    sentences.push(`Aggregated: of ${countText(timeline.spansSeen)} calls and GPU operations, ` +
      `those shorter than ${timeText(timeline.shortestKept)} show as their share of bins of ` +
      `${timeText(timeline.binWidth)}, without their waits.`);
  }
  if (timeline.arrowsSeen > timeline.arrows.length) {
    sentences.push(`The messages are a sample: ${countText(timeline.arrows.length)} of ` +
      `${countText(timeline.arrowsSeen)}.`);
  }
  if (sentences.length > 0) {
    sentences.push("For every event of a stretch, make the page with --from and --to.");
  }
  if (timeline.lanesSeen > timeline.lanes.length) {
    sentences.push(`Only the first ${countText(timeline.lanes.length)} of ` +
      `${countText(timeline.lanesSeen)} threads and streams are shown.`);
  }
  return sentences;
}

function describeSpan(lane, span) {
  const length = span.end - span.start;
  const facts = [
    span.bytes > 0 && counted(span.bytes, "byte"),
    span.kind !== "none" && `${span.kind} memory`,
    span.path !== "none" && `path ${span.path}`,
  ].filter(Boolean);
  return [
    span.label,
    `${timeText(length)} from ${momentText(span.start, Math.max(length / 10, 1))} on ${lane.name}`,
    facts.join(", "),
    span.wait > 0 &&
      `waited ${timeText(span.wait)} for rank ${span.culprit} ${WAIT_TEXTS[span.waitKind]}`,
  ].filter(Boolean);
}

function describeArrow(arrow) {
  const flight = arrow.received - arrow.sent;
  return [
    `Message from rank ${arrow.from.rank} to rank ${arrow.to.rank}`,
    `${counted(arrow.bytes, "byte")}, tag ${arrow.tag}, on ${arrow.communicator || "no name"}`,
    flight >= 0 ? `received after ${timeText(flight)}` : "seems early: the clocks disagree",
  ];
}

function describeBin(timeline, lane, ns) {
  const shares = sharesOf(timeline, lane, Math.floor((ns - timeline.from) / timeline.binWidth))
    .filter(({ share }) => share > 0)
    .map(({ activity, share }) => `${activity}: about ${Math.round(100 * share)}%`);
  return shares.length > 0 ? [`A bin of ${timeText(timeline.binWidth)} on ${lane.name}`, ...shares]
    : null;
}

function distanceTo({ x0, y0, x1, y1 }, x, y) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = clamp(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0, 1);
  return Math.hypot(x0 + along * dx - x, y0 + along * dy - y);
}

function describePlace(view, timeline, lines, x, y) {
  const lane = view.rows[Math.floor((y + view.scroll) / view.rowHeight)];
  if (lane === undefined || x < view.gutter) {
    return lane === undefined ? null : [lane.name];
  }
  const ns = momentAt(view, x);
  const spanWithin = (spans, reach) =>
    spans.findLast((span) => span.start - reach <= ns && ns <= span.end + reach);
  const span = spanWithin(lane.spans, 0) ?? spanWithin(lane.spans, momentAt(view, x + 2) - ns);
  const line = lines.find((one) => distanceTo(one, x, y) <= 2);
  // Among many arrows there would be no place left to point at a call.
  if (line !== undefined && (span === undefined || lines.length <= 300)) {
    return describeArrow(line.arrow);
  }
  if (span !== undefined) {
    return describeSpan(lane, span);
  }
  const bin = lane.bins !== undefined ? describeBin(timeline, lane, ns) : null;
  const range = spanWithin(lane.ranges, 0);
  return bin ?? (range !== undefined ? describeSpan(lane, range) : null);
}

function fillTimelineLegend(timeline) {
  const seen = new Set();
  for (const lane of timeline.lanes) {
    for (const span of [...lane.spans, ...lane.ranges]) {
      seen.add(span.activity).add(span.wait > 0 ? "waiting" : null);
    }
    for (let bin = 0; bin * ACTIVITIES_PER_LANE < (lane.bins?.length ?? 0); bin++) {
      sharesOf(timeline, lane, bin).forEach(({ activity, share }) => share && seen.add(activity));
    }
  }
  const names = ["waiting", ...timeline.activities];
  fillLegend(byId("timeline-legend"), names.filter((name) => seen.has(name)));
}

function listenToTimeline(view, { show, zoom, showAll }) {
  const canvas = byId("lanes");
  const move = (share) => {
    const shift = (view.to - view.from) * share;
    show(view.from + shift, view.to + shift);
  };
  const shareOf = (pixels) => pixels / (view.width - view.gutter);
  let draggedTo = null;
  canvas.onpointerdown = (event) => {
    draggedTo = event.clientX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (draggedTo !== null) {
      move(shareOf(draggedTo - event.clientX));
      draggedTo = event.clientX;
    }
  };
  canvas.onlostpointercapture = () => (draggedTo = null);
  canvas.ondblclick = (event) => zoom(event.shiftKey ? 4 : 1 / 4, momentAt(view, event.offsetX));
  // A plain wheel is left to scroll the rows and the page.
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) {
      event.preventDefault();
      zoom(2 ** (clamp(event.deltaY, -100, 100) / 100), momentAt(view, event.offsetX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      event.preventDefault();
      move(shareOf(event.deltaX));
    }
  }, { passive: false });
  const keys = {
    "+": () => zoom(1 / 2),
    "=": () => zoom(1 / 2),
    "-": () => zoom(2),
    0: showAll,
    ArrowLeft: () => move(-0.2),
    ArrowRight: () => move(0.2),
  };
  byId("lanes-scroller").onkeydown = (event) => event.ctrlKey || keys[event.key]?.();
  byId("zoom-in").onclick = keys["+"];
  byId("zoom-out").onclick = keys["-"];
  byId("zoom-all").onclick = showAll;
}

// Returns the function that draws it.
function makeTimeline() {
  const timeline = data.timeline;
  if (timeline === null) {
    byId("timeline-section").hidden = true;
    return () => {};
  }
  const arrows = unpackTimeline(timeline);
  const scroller = byId("lanes-scroller");
  const [streamsBox, arrowsBox] = [byId("show-streams"), byId("show-arrows")];
  const whole = Math.max(timeline.to - timeline.from, NARROWEST_VIEW);
  const view = {};
  let lines = [];

  function layOut() {
    view.rows = timeline.lanes.filter((lane) => streamsBox.checked || !lane.isStream);
    view.rows.forEach((lane, row) => (lane.row = row));
    view.rowHeight = clamp(Math.floor(TALLEST_VIEW / view.rows.length), THINNEST_ROW, 36);
    view.height = Math.min(view.rows.length * view.rowHeight, TALLEST_VIEW);
    byId("lanes-height").style.height = `${view.rows.length * view.rowHeight}px`;
    view.gutter = clamp(28 + 6.2 * largest(view.rows.map((lane) => lane.title.length)), 60, 190);
    view.width = Math.max(scroller.clientWidth, view.gutter + 50);
    view.scroll = scroller.scrollTop;
  }

  function draw() {
    layOut();
    const drawn = drawTimeline(view, timeline, arrowsBox.checked ? arrows : []);
    const step = (view.to - view.from) / 100;
    lines = drawn.lines;
    byId("stretch").textContent =
      `${momentText(view.from, step, view.to)} to ${momentText(view.to, step)}` +
      (drawn.inView > lines.length
        ? `; ${countText(lines.length)} of ${countText(drawn.inView)} messages drawn` : "");
  }

  function place(from, to) {
    const length = clamp(to - from, NARROWEST_VIEW, whole);
    view.from = clamp(from, timeline.from, timeline.from + whole - length);
    view.to = view.from + length;
  }

  function show(from, to) {
    place(from, to);
    draw();
  }

  function zoom(factor, centre = (view.from + view.to) / 2) {
    const bounded = Math.max(factor, NARROWEST_VIEW / (view.to - view.from));
    show(centre - (centre - view.from) * bounded, centre + (view.to - centre) * bounded);
  }

  // MPI_Init would fill most of a short run's picture.
  const margin = (timeline.lastCall - timeline.firstCall) / 100;
  place(timeline.firstCall === null ? 0 : timeline.firstCall - margin,
    timeline.lastCall === null ? Infinity : timeline.lastCall + margin);
  streamsBox.checked = timeline.lanes.length * THINNEST_ROW <= TALLEST_VIEW;
  streamsBox.parentElement.hidden = !timeline.lanes.some((lane) => lane.isStream);
  showNotice(byId("aggregation"), aggregationSentences(timeline));
  fillTimelineLegend(timeline);
  listenToTimeline(view, { show, zoom, showAll: () => show(0, Infinity) });
  offerTip(byId("lanes"), (x, y) => describePlace(view, timeline, lines, x, y));
  scroller.onscroll = streamsBox.onchange = arrowsBox.onchange = draw;
  return draw;
}

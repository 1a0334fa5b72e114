// The timeline's view, and what the pointer and the keys do to it.

const NARROWEST_VIEW = 20;
const TALLEST_VIEW = 660;
const THINNEST_ROW = 10;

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
  seen.add(timeline.legs.length > 0 ? "critical path" : null);
  const names = ["waiting", ...timeline.activities, "critical path"];
  fillLegend(byId("timeline-legend"), names.filter((name) => seen.has(name)));
}

function listenToTimeline(view, selection, { show, zoom, showAll }) {
  const canvas = byId("lanes");
  const move = (share) => {
    const shift = (view.to - view.from) * share;
    show(view.from + shift, view.to + shift);
  };
  const shareOf = (pixels) => pixels / (view.width - view.gutter);
  let [pressedAt, draggedTo] = [null, null];
  canvas.onclick = (event) => Math.abs(event.clientX - pressedAt) < 3 &&
    selection.select(spanAt(view, event.offsetX, event.offsetY));
  canvas.onpointerdown = (event) => {
    pressedAt = draggedTo = event.clientX;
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
    ...selection.keys,
  };
  byId("lanes-scroller").onkeydown = (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey && Object.hasOwn(keys, event.key)) {
      event.preventDefault();
      keys[event.key]();
    }
  };
  byId("zoom-in").onclick = keys["+"];
  byId("zoom-out").onclick = keys["-"];
  byId("zoom-all").onclick = showAll;
}

function layOutTimeline(view, timeline) {
  const scroller = byId("lanes-scroller");
  view.showsRanges = byId("show-ranges").checked;
  view.rows = timeline.lanes.filter((lane) => byId("show-streams").checked || !lane.isStream);
  const ranges = sum(view.rows.map((lane) => levelsShown(view, lane))) * RANGE_HEIGHT;
  view.rowHeight = clamp(Math.floor((TALLEST_VIEW - ranges) / view.rows.length), THINNEST_ROW, 36);
  let bottom = 0;
  for (const lane of view.rows) {
    lane.top = bottom;
    lane.bottom = bottom += levelsShown(view, lane) * RANGE_HEIGHT + view.rowHeight;
  }
  view.height = Math.min(bottom, TALLEST_VIEW);
  byId("lanes-height").style.height = `${bottom}px`;
  view.gutter = clamp(28 + 6.2 * largest(view.rows.map((lane) => lane.title.length)), 60, 190);
  view.width = Math.max(scroller.clientWidth, view.gutter + 50);
  view.scroll = scroller.scrollTop;
}

function setUpSwitches(timeline, draw) {
  const levels = sum(timeline.lanes.map((lane) => lane.levels));
  const threads = timeline.lanes.filter((lane) => !lane.isStream).length;
  const switches = {
    "show-streams": [threads < timeline.lanes.length,
      timeline.lanes.length * THINNEST_ROW <= TALLEST_VIEW],
    "show-ranges": [levels > 0, threads * THINNEST_ROW <= TALLEST_VIEW],
    "show-path": [timeline.legs.length > 0, true],
    "show-arrows": [timeline.arrows.length > 0, true],
  };
  for (const [id, [isOffered, checked]] of Object.entries(switches)) {
    Object.assign(byId(id), { checked, onchange: draw }).parentElement.hidden = !isOffered;
  }
}

// Returns the functions that draw it, and that show a finding's worst instance.
function makeTimeline() {
  const timeline = data.timeline;
  if (timeline === null) {
    byId("timeline-section").hidden = true;
    return { draw() {} };
  }
  unpackTimeline(timeline);
  const scroller = byId("lanes-scroller");
  const whole = Math.max(timeline.to - timeline.from, NARROWEST_VIEW);
  const view = {};
  let lines = [];
  const renewTip = offerTip(byId("lanes"), (x, y) => describePlace(view, timeline, lines, x, y));

  function draw() {
    layOutTimeline(view, timeline);
    const drawn = drawTimeline(view, timeline, byId("show-arrows").checked ? timeline.arrows : [],
      byId("show-path").checked ? timeline.legs : []);
    const step = (view.to - view.from) / 100;
    lines = drawn.lines;
    byId("stretch").textContent =
      `${momentText(view.from, step, view.to)} to ${momentText(view.to, step)}` +
      (drawn.inView > lines.length
        ? `; ${countText(lines.length)} of ${countText(drawn.inView)} messages drawn` : "");
    renewTip();
    writeAddressSoon();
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

  function scrollToLanes(lanes) {
    for (const lane of lanes.toReversed()) {
      scroller.scrollTop = clamp(scroller.scrollTop, lane.bottom - view.height, lane.top);
    }
  }

  // The first span wins if the rows are too far apart for one view.
  function reveal(spans, fits) {
    byId("show-streams").checked ||= spans.some((span) => span.lane.isStream);
    byId("show-ranges").checked ||= spans.some((span) => span.activity === "range");
    layOutTimeline(view, timeline);
    scrollToLanes(spans.map((span) => span.lane));
    const start = Math.min(...spans.map((span) => span.start));
    const end = largest(spans.map((span) => span.end));
    const half = Math.max(fits ? 0.75 * (end - start) : (view.to - view.from) / 2, 10);
    if (fits || end <= view.from || start >= view.to) {
      place((start + end) / 2 - half, (start + end) / 2 + half);
    }
    draw();
  }

  // MPI_Init would fill most of a short run's picture.
  const margin = (timeline.lastCall - timeline.firstCall) / 100;
  const placeAtFirst = () => place(timeline.firstCall === null ? 0 : timeline.firstCall - margin,
    timeline.lastCall === null ? Infinity : timeline.lastCall + margin);
  const stretchText = () => `${Math.round(view.from)}-${Math.round(view.to)}`;
  placeAtFirst();
  const firstStretch = stretchText();
  keepInAddress("ns", () => (stretchText() === firstStretch ? null : stretchText()), (text) => {
    const [, from, to] = /^(\d{1,20})-(\d{1,20})$/.exec(text) ?? [];
    return from === undefined ? placeAtFirst() : place(Number(from), Number(to));
  });
  const selection = makeSelection(view, timeline, { reveal, draw });
  setUpSwitches(timeline, draw);
  showNotice(byId("aggregation"), aggregationSentences(timeline));
  fillTimelineLegend(timeline);
  listenToTimeline(view, selection, { show, zoom, showAll: () => show(0, Infinity) });
  scroller.onscroll = draw;
  keepInAddress("scroll", () => Math.round(view.scroll) || null, (text) => {
    layOutTimeline(view, timeline);
    scroller.scrollTop = Number(text);
  });
  return { draw, showFinding: selection.showFinding };
}

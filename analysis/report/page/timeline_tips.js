// What the timeline says of a call, a range, a message or a bin.

const WAIT_TEXTS = {
  late_sender: "to send",
  late_receiver: "to receive",
  collective: "to arrive",
  fence: "to reach the fence",
  lock: "to unlock",
};

function describeSpan(span) {
  const length = span.end - span.start;
  const facts = [
    span.bytes > 0 && counted(span.bytes, "byte"),
    span.completed > 0 && `completes requests of ${counted(span.completed, "byte")}`,
    span.kind !== "none" && `${span.kind} memory`,
    span.path !== "none" && `path ${span.path}`,
  ].filter(Boolean);
  return [
    span.label,
    `${timeText(length)} from ${momentText(span.start, Math.max(length / 10, 1))} on ${span.lane.name}`,
    span.outer !== undefined && `inside ${span.outer.label}`,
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

// The call or range under the pointer. A short call may be missed by two pixels.
function spanAt(view, x, y) {
  const lane = laneAt(view, y);
  if (lane === undefined || x < view.gutter) {
    return undefined;
  }
  const ns = momentAt(view, x);
  const within = (spans, reach) =>
    spans.findLast((span) => span.start - reach <= ns && ns <= span.end + reach);
  const level = Math.floor((y - topOf(view, lane)) / RANGE_HEIGHT);
  const spans = level < levelsShown(view, lane)
    ? lane.ranges.filter((range) => range.level === level) : lane.spans;
  return within(spans, 0) ?? within(spans, momentAt(view, x + 2) - ns);
}

function describePlace(view, timeline, lines, x, y) {
  const lane = laneAt(view, y);
  if (lane === undefined || x < view.gutter) {
    return lane === undefined ? null : [lane.name];
  }
  const span = spanAt(view, x, y);
  const line = lines.find((one) => distanceTo(one, x, y) <= 2);
  // Among many arrows there would be no place left to point at a call.
  if (line !== undefined && (span === undefined || lines.length <= 300)) {
    return describeArrow(line.arrow);
  }
  if (span !== undefined) {
    return describeSpan(span);
  }
  return lane.bins !== undefined ? describeBin(timeline, lane, momentAt(view, x)) : null;
}

// Turns the rows that html_timeline.c wrote into objects, and says what they leave out.

const DEEPEST_RANGE = 8;

function titleOf(lane) {
  const own = lane.name.replace(`rank ${lane.rank} `, "");
  if (lane.isStream) {
    return own.replace(/ \d{5,}$/, ""); // such a number is an address; the tip has it
  }
  return own === "thread 0" ? `rank ${lane.rank}` : `rank ${lane.rank} ${own}`;
}

// Inner spans come after outer ones, and so are drawn over them.
const outerFirst = (a, b) => a.start - b.start || b.end - a.end;

function unpackSpans(timeline) {
  for (const row of timeline.spans) {
    const [lane = 0, start = 0, length = 0, activity = 0, label = 0, bytes = 0, kind = 0, path = 0,
      wait = 0, waitKind = 0, culprit = 0, completed = 0] = row;
    const span = {
      start, end: start + length, bytes, completed, wait, culprit,
      lane: timeline.lanes[lane],
      activity: timeline.activities[activity],
      label: timeline.labels[label],
      kind: timeline.kinds[kind],
      path: timeline.paths[path],
      waitKind: timeline.waits[waitKind],
    };
    span.lane[span.activity === "range" ? "ranges" : "spans"].push(span);
  }
}

// A finding's call is added to its lane if aggregation has left it out.
function spanOfMark(timeline, mark) {
  if (mark === null) {
    return null;
  }
  const lane = timeline.lanes[mark.lane];
  let span = lane.spans.findLast((one) => one.start === mark.start && one.end >= mark.end);
  if (span === undefined) {
    span = { ...mark, lane, bytes: 0, completed: 0, wait: 0, kind: "none", path: "none" };
    lane.spans.push(span);
  }
  return Object.assign(span, { label: mark.label });
}

function nestRanges(lane) {
  const open = [];
  for (const range of lane.ranges) {
    while (open.length > 0 && (open.at(-1).end <= range.start || open.at(-1).end < range.end)) {
      open.pop();
    }
    range.outer = open.at(-1);
    range.level = Math.min(open.push(range), DEEPEST_RANGE) - 1;
  }
  lane.levels = largest(lane.ranges.map((range) => range.level + 1));
}

function unpackTimeline(timeline) {
  const { lanes, labels } = timeline;
  lanes.forEach((lane, number) =>
    Object.assign(lane, { number, title: titleOf(lane), spans: [], ranges: [] }));
  unpackSpans(timeline);
  for (const worst of timeline.worst) {
    worst.call = spanOfMark(timeline, worst.call);
    worst.culprit = spanOfMark(timeline, worst.culprit);
  }
  for (const lane of lanes) {
    lane.spans.sort(outerFirst);
    lane.ranges.sort(outerFirst);
    nestRanges(lane);
  }
  timeline.arrows = timeline.arrows.map(([from = 0, to = 0, sent = 0, received = 0, bytes = 0,
    label = 0, tag = 0]) => ({ from: lanes[from], to: lanes[to], sent, received, bytes, tag,
    communicator: labels[label] }));
  timeline.legs = timeline.legs.map(([lane, start, length]) =>
    ({ lane: lanes[lane], start, end: start + length }));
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
  if (timeline.legsSeen > timeline.legs.length) {
    sentences.push(`The critical path shows ${countText(timeline.legs.length)} of its ` +
      `${countText(timeline.legsSeen)} pieces, the longest first.`);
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

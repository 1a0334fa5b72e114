// Picks calls on the timeline: by a finding, a search, the pointer or the keys.
// It keeps `view.selected`, `view.culprit` and `view.wanted`, which the drawing reads.

const spansOf = (lane) => [...lane.ranges, ...lane.spans].sort(outerFirst);
const isWanted = (view, span) => span.label.toLowerCase().includes(view.wanted);
const distanceOf = (span, ns) => Math.max(span.start - ns, ns - span.end, 0);

function nearestSpan(lane, ns) {
  return (lane.spans.length > 0 ? lane.spans : lane.ranges).reduce((best, span) =>
    (distanceOf(span, ns) <= distanceOf(best, ns) ? span : best));
}

function selectionItem(title, span, className) {
  const [label, ...facts] = describeSpan(span);
  return element("div", { className }, element("b", {}, title + label), `: ${facts.join("; ")}`);
}

// `reveal` brings spans into view, and fits the view to them if asked. `draw` redraws.
function makeSelection(view, timeline, { reveal, draw }) {
  const search = byId("call-search");
  const middle = () => (view.from + view.to) / 2;
  let matches = [];
  let finding = null;

  function select(span, findingIndex = null) {
    finding = findingIndex;
    const worst = timeline.worst[finding];
    view.selected = span ?? null;
    view.culprit = worst?.culprit ?? null;
    const title = worst === undefined ? ""
      : `Finding ${finding + 1} loses most, ${timeText(worst.lost)}, in `;
    byId("selection").replaceChildren(...[
      span && selectionItem(title, span, "selected"),
      view.culprit && selectionItem("It waits for ", view.culprit, "culprit"),
    ].filter(Boolean));
    const place = matches.indexOf(span) + 1;
    byId("matches").textContent = view.wanted === "" ? ""
      : `${place > 0 ? `${countText(place)} of ` : ""}${countText(matches.length)} found`;
  }

  function goTo(span) {
    if (span !== undefined) {
      select(span);
      reveal([span], false);
    }
  }

  // Without a selection among them, it starts at the edge of the view.
  function neighbourIn(spans, step) {
    const at = spans.indexOf(view.selected);
    if (at >= 0) {
      return spans.at((at + step) % spans.length);
    }
    return (step > 0 ? spans.find((span) => span.end >= view.from)
      : spans.findLast((span) => span.start <= view.to)) ?? spans[0];
  }

  const filledRows = () => view.rows.filter((lane) => lane.spans.length + lane.ranges.length > 0);

  function stepInTime(step) {
    const lane = view.selected?.lane ?? filledRows()[0];
    goTo(neighbourIn(view.wanted !== "" || lane === undefined ? matches : spansOf(lane), step));
  }

  function stepInRows(step) {
    const rows = filledRows();
    const { lane, start, end } = view.selected ?? {};
    const next = rows[lane === undefined ? 0 : rows.indexOf(lane) + step];
    goTo(next && nearestSpan(next, lane === undefined ? middle()
      : (Math.max(start, view.from) + Math.min(end, view.to)) / 2));
  }

  const fit = () => view.selected && reveal([view.selected, view.culprit].filter(Boolean), true);

  function selectAndDraw(span) {
    select(span);
    draw();
  }

  view.wanted = "";
  search.oninput = () => {
    view.wanted = search.value.toLowerCase();
    matches = view.wanted === "" ? [] : timeline.lanes.flatMap(spansOf)
      .filter((span) => isWanted(view, span)).sort(outerFirst);
    selectAndDraw(view.selected);
  };
  search.onkeydown = (event) => event.key === "Enter" && stepInTime(event.shiftKey ? -1 : 1);
  select(null);
  keepInAddress("finding", () => finding === null ? null : finding + 1, (number) =>
    select(timeline.worst[number - 1]?.call, timeline.worst[number - 1]?.call ? number - 1 : null));
  keepInAddress("call", () => finding === null && view.selected
    ? `${view.selected.lane.number}-${spansOf(view.selected.lane).indexOf(view.selected)}` : null,
  (text) => {
    const [, lane, index] = /^(\d+)-(\d+)$/.exec(text) ?? [];
    if (lane < timeline.lanes.length) {
      select(spansOf(timeline.lanes[Number(lane)])[Number(index)]);
    }
  });
  return {
    select: selectAndDraw,
    showFinding(index) {
      select(timeline.worst[index].call, index);
      fit();
      byId("timeline-section").scrollIntoView({ block: "nearest" });
      byId("lanes-scroller").focus({ preventScroll: true });
    },
    keys: {
      n: () => stepInTime(1),
      p: () => stepInTime(-1),
      ArrowDown: () => stepInRows(1),
      ArrowUp: () => stepInRows(-1),
      Enter: fit,
      Escape: () => selectAndDraw(null),
      "/": () => search.focus(),
    },
  };
}

// Why the run takes its time, and what a change would gain.

const fractionText = (fraction) => `${(100 * fraction).toFixed(0)}%`;

function addEfficiencyFigure(title, efficiency) {
  if (efficiency === null) {
    return;
  }
  const { parallel, ...parts } = efficiency;
  addFigure(title, fractionText(parallel), Object.entries(parts)
    .filter(([, fraction]) => fraction !== null)
    .map(([name, fraction]) => `${name} ${fractionText(fraction)}`.replace(/[ _]/g, "\u00a0"))
    .join(", "));
}

function siteColumns(siteOf, rankOf) {
  return [
    { ...numberColumn("Rank", rankOf, (rank) => String(rank ?? "")), hidesIfZero: false },
    wordsColumn("Source", (row) => siteOf(row) && (sourceText(siteOf(row)) ?? siteOf(row).function),
      (row) => siteOf(row)?.file),
    wordsColumn("Call", (row) => siteOf(row)?.call),
  ];
}

function whatIfRows() {
  const { no_staging_ns, ideal_network_ns, even_load_ns } = report.what_if ?? {};
  return [
    ["even load", even_load_ns],
    ["an ideal network", ideal_network_ns],
    ["no staging", report.job.staged_ns > 0 ? no_staging_ns : undefined],
  ].filter(([, ns]) => ns !== undefined);
}

function makeCauses() {
  const run = report.job.run_ns;
  const place = siteColumns((row) => row.site, (row) => row.rank);
  addEfficiencyFigure("Efficiency", report.job.ranks > 1 ? report.efficiency : null);
  makeSection("root-causes", report.root_causes, [
    ...place,
    numberColumn("Waits caused", (cause) => cause.lost_ns, timeText),
    numberColumn("Through chains", (cause) => cause.long_term_ns, timeText),
    numberColumn("By the call itself", (cause) => cause.from_mpi_ns, timeText),
  ], "Waits caused", data.rootCauseCount);
  makeSection("critical-path", report.critical_path, [
    ...place,
    numberColumn("Share", (part) => part.outside_ns + part.mpi_ns, (ns) => percentText(ns, run)),
    numberColumn("Work before", (part) => part.outside_ns, timeText),
    numberColumn("Of it, for the GPU", (part) => part.gpu_ns, timeText),
    numberColumn("In the call", (part) => part.mpi_ns, timeText),
    numberColumn("Imbalance", (part) => part.imbalance_ns, timeText),
  ], "Share", data.pathCount);
  makeSection("what-if", whatIfRows(), [
    wordsColumn("With", ([change]) => change),
    numberColumn("The run takes", ([, ns]) => ns, timeText),
    numberColumn("Gain", ([, ns]) => Math.max(run - ns, 0), (ns) => percentText(ns, run)),
  ], "Gain");
  makeSection("slow-iterations", report.iterations?.slow, [
    numberColumn("Iteration", (slow) => slow.number, countText),
    numberColumn("Starts at", (slow) => slow.start_ns, timeText),
    numberColumn("Takes", (slow) => slow.ns, timeText),
    numberColumn("Median", () => report.iterations.median_ns, timeText),
    ...siteColumns((slow) => slow.culprit_site, (slow) => slow.culprit_rank),
  ], "Takes");
  makeSection("phases", report.phases, [
    wordsColumn("Name", (phase) => phase.name),
    numberColumn("Count", (phase) => phase.count, countText),
    numberColumn("Time", (phase) => phase.ns, timeText),
    numberColumn("Longest", (phase) => phase.longest_ns, timeText),
    numberColumn("In MPI", (phase) => phase.mpi_ns, timeText),
    numberColumn("Efficiency", (phase) => phase.efficiency?.parallel, fractionText),
    numberColumn("Load balance", (phase) => phase.efficiency?.load_balance, fractionText),
  ], "Time", data.phaseCount);
}

function makeGpus() {
  addEfficiencyFigure("GPU efficiency", report.gpu_efficiency);
  makeSection("kernels", report.kernels, [
    wordsColumn("Name", (kernel) => kernel.name),
    numberColumn("Launches", (kernel) => kernel.count, countText),
    numberColumn("Time", (kernel) => kernel.ns, timeText),
    numberColumn("Longest", (kernel) => kernel.longest_ns, timeText),
    numberColumn("During communication", (kernel) => kernel.overlap_ns / kernel.ns, fractionText),
    numberColumn("On the critical path", (kernel) => kernel.critical_ns, timeText),
  ], "Time", data.kernelCount);
  makeSection("gpus", report.gpus, [
    wordsColumn("GPU", (gpu) => gpu.uuid),
    wordsColumn("Ranks", (gpu) => gpu.ranks.join(", ")),
    wordsColumn("MPS", (gpu) => (gpu.mps === null ? null : gpu.mps ? "on" : "off")),
    numberColumn("In kernels", (gpu) => gpu.kernel_ns, timeText),
    numberColumn("With copies", (gpu) => gpu.busy_ns, timeText),
  ], "Ranks");
}

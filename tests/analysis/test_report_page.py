"""The report's page in headless Chromium."""

import re
import shutil
from functools import partial

import pytest
from browser import CONTROL, Browser
from harness import wait_until
from report_scene import Scene
from traces import report_of

NASTY = '</script><img src=x onerror="console.log(1)"><!--'


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("needs Debian's chromium")
    made = Browser(program, tmp_path_factory.mktemp("profile"))
    yield made
    made.close()


def open_page(browser, build, source, *flags, scheme="light"):
    page = source / "page.html"
    report_of(build, source, "--html", page, *flags)
    browser.open(page, scheme)
    return page


def tip_at(browser, selector, across, down):
    """The lines of the tip, with the pointer at these shares of an element's width and height."""
    box = browser.box(selector)
    browser.mouse("mouseMoved", box["x"] + box["width"] * across, box["y"] + box["height"] * down)
    return browser.texts("#tip div")


def stretch(browser):
    """In nanoseconds."""
    units = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
    moments = re.findall(r"([\d.]+) (\w?s)\b", browser.texts("#stretch")[0])
    return tuple(float(number) * units[unit] for number, unit in moments)


def pixel(browser, across, down):
    """From a copy, since Chromium warns of a canvas that is read often."""
    return browser.value(f"""{{
        const canvas = document.getElementById('lanes');
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
        pen.drawImage(canvas, 0, 0);
        [...pen.getImageData(canvas.width * {across}, canvas.height * {down}, 1, 1).data];
    }}""")[:3]


def test_zoom_hover_sort_and_themes(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 2, name=NASTY)
    scene.function = NASTY
    scene.receive(0, 1, 0, 6000, 30, size=5000, memory_kind="device", path="pinned")
    scene.send(1, 0, 4000, 4100, 9, size=5000, memory_kind="device")
    scene.send(0, 1, 9000, 9200, 100, size=70, memory_kind="host")
    scene.receive(1, 0, 9500, 10000, 20, size=70, memory_kind="host")
    scene.call(scene.stream(1, "stream 7"), NASTY, 0, 10000)
    open_page(browser, build, scene.close())

    assert "for rank 1's MPI_Send at app.c:9" in " ".join(browser.texts("#findings li"))
    assert tip_at(browser, "#lanes", 0.25, 0.15) == [
        "MPI_Recv at app.c:30",
        "6.00 µs from 0 ns on rank 0 thread 0",
        "5,000 bytes, device memory, path pinned",
        "waited 4.00 µs for rank 1 to send",
    ]
    assert tip_at(browser, "#lanes", 0.5, 0.85)[0] == NASTY
    tips = (tip_at(browser, "#lanes", across / 100, 1 / 3) for across in range(50, 65))
    message = next(tip for tip in tips if tip and tip[0].startswith("Message"))
    assert message[:2] == ["Message from rank 1 to rank 0", f"5,000 bytes, tag 0, on {NASTY}"]

    waiting, receiving = [224, 72, 62], [59, 125, 216]
    assert stretch(browser) == (0, 10000)
    assert pixel(browser, 0.4, 0.1) == waiting
    browser.click("#zoom-in")
    assert stretch(browser) == (2500, 7500)
    assert pixel(browser, 0.4, 0.1) == receiving
    box = browser.box("#lanes")
    x, y = box["x"] + box["width"] / 2, box["y"] + 10
    browser.mouse("mousePressed", x, y, button="left", clickCount=1)
    browser.mouse("mouseMoved", box["x"] + 1, y, button="left", buttons=1)
    browser.mouse("mouseReleased", box["x"] + 1, y, button="left", clickCount=1)
    assert stretch(browser) == (5000, 10000)
    browser.click("#zoom-all")
    browser.mouse("mouseWheel", x, y, deltaX=0, deltaY=-100, modifiers=CONTROL)
    start, end = stretch(browser)
    assert start > 0 and end - start == pytest.approx(5000, abs=20)

    def lines():
        return [int(text.split(":")[1]) for text in browser.texts("#sites td:first-child")]

    assert lines() == [30, 20, 100, 9]
    browser.click("#sites th:first-child")
    assert lines() == [9, 20, 30, 100]
    browser.click("#sites th:first-child")
    assert lines() == [100, 30, 20, 9]
    browser.click("#site-filter")
    browser.send("Input.insertText", text="recv")
    assert lines() == [30, 20]

    assert tip_at(browser, "#matrix", 0.4, 0.7) == ["rank 1 to rank 0", "5,000 bytes in 1 message"]
    browser.choose("#matrix-kind", "host")
    assert tip_at(browser, "#matrix", 0.41, 0.7)[1] == "0 bytes in 0 messages"
    assert tip_at(browser, "#matrix", 0.8, 0.3) == ["rank 0 to rank 1", "70 bytes in 1 message"]
    assert browser.texts("#sizes > span") == ["64 B to < 128 B", "1", "4 KiB to < 8 KiB", "1"]

    background = "getComputedStyle(document.body).backgroundColor"
    light = browser.value(background)
    browser.click("#theme")
    dark = browser.value(background)
    assert browser.texts("#communicators td:first-child") == [NASTY]
    assert browser.value("document.images.length") == 0
    assert browser.texts("#aggregation") == browser.complaints() == []
    open_page(browser, build, scene.folder, scheme="dark")
    assert browser.value(background) == dark != light


def test_causes_and_phases_have_tables(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 2)
    scene.receive(0, 1, 0, 5000, 30)
    scene.call(1, NASTY, 0, 4000)
    scene.send(1, 0, 4000, 4100, 9)
    open_page(browser, build, scene.close())
    assert browser.texts("#root-causes td") == ["1", "app.c:9", "MPI_Send", "4.00 µs"]
    assert browser.texts("#critical-path td")[:4] == ["1", "app.c:9", "MPI_Send", "80.0%"]
    assert "an ideal network4.00 µs20.0%" in "".join(browser.texts("#what-if td"))
    assert browser.texts("#phases td:first-child") == [NASTY]
    assert "load\u00a0balance\u00a050%" in " ".join(browser.texts("#figures span"))
    assert browser.texts("#slow-iterations p") == browser.complaints() == []


def late_in_one_step(scene):
    """Rank 1 comes late to the third of five steps."""
    for step in range(5):
        start = step * 10000
        sent = start + (8000 if step == 2 else 1000)

        def halo(start=start, sent=sent):
            receive = partial(scene.receive, 0, 1, start + 500, sent + 200, 30)
            scene.call(0, "halo", start + 100, start + 9000, inside=receive)

        scene.call(0, f"step {step}", start, start + 10000, inside=halo)
        scene.send(1, 0, sent, sent + 100, 9)
    return scene.close()


def test_a_finding_leads_to_its_worst_instance_and_the_address_keeps_it(browser, build, tmp_path):
    page = open_page(browser, build, late_in_one_step(Scene(tmp_path / "trace", 2)))
    browser.click("#findings button")
    marks = browser.texts("#selection div")
    assert marks[0].startswith("Finding 1 loses most, 7.50 µs, in MPI_Recv at app.c:30: 7.70 µs")
    assert marks[1].startswith("It waits for MPI_Send at app.c:9") and "on rank 1" in marks[1]
    shown = stretch(browser)
    assert 18000 < shown[0] < 20500 and 28200 < shown[1] < 31000
    browser.click("#show-arrows")
    wait_until(lambda: "show-arrows=false" in browser.value("location.hash"), "the address")
    browser.open(page, view=browser.value("location.hash"))
    assert (stretch(browser), browser.texts("#selection div")) == (shown, marks)
    assert browser.value("document.getElementById('show-arrows').checked") is False
    assert browser.complaints() == []
    browser.open(page, view="#ns=9-x&finding=77&call=length-1&matrix-kind=%3C&scroll=a")
    assert stretch(browser)[0] < 1000
    assert browser.texts("#selection div") == browser.complaints() == []


def test_the_worst_instance_outlives_aggregation(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 2)
    scene.receive(0, 1, 0, 10**8, 30)
    scene.send(1, 0, 10**8 - 10, 10**8 - 9, 9)
    for start in range(10**8, 10**8 + 51000 * 100, 100):
        scene.call(1, "MPI_Pack", start, start + 50)
    open_page(browser, build, scene.close())
    assert "Aggregated" in browser.texts("#aggregation")[0]
    browser.click("#findings button")
    assert browser.texts("#selection b")[1] == "It waits for MPI_Send at app.c:9"


def test_ranges_nest_and_the_critical_path_changes_rows(browser, build, tmp_path):
    open_page(browser, build, late_in_one_step(Scene(tmp_path / "trace", 2)))
    assert tip_at(browser, "#lanes", 0.6, 0.07)[0] == "step 2"
    assert tip_at(browser, "#lanes", 0.6, 0.21)[::2] == ["halo", "inside step 2"]
    browser.click("#show-arrows")
    on_path = [240, 180, 0]
    assert pixel(browser, 0.6, 0.985) == on_path != pixel(browser, 0.6, 0.625)
    assert pixel(browser, 0.988, 0.625) == on_path != pixel(browser, 0.988, 0.985)
    browser.click("#show-path")
    assert pixel(browser, 0.6, 0.985) != on_path


def test_calls_are_found_and_read_from_the_keyboard(browser, build, tmp_path):
    def selected():
        label, facts = browser.texts("#selection div")[0].split(": ")
        return label, facts.split(" from ")[1].split()[0]

    open_page(browser, build, late_in_one_step(Scene(tmp_path / "trace", 2)))
    browser.value("document.getElementById('lanes-scroller').focus()")
    browser.press("n", "n", "n")
    assert selected() == ("MPI_Recv at app.c:30", "500")
    browser.press("ArrowDown", "n")
    assert selected() == ("MPI_Send at app.c:9", "11.00")
    browser.press("Enter")
    assert stretch(browser) == pytest.approx((10975, 11125))
    browser.press("Escape", "0", "/")
    browser.send("Input.insertText", text="C:30")
    assert browser.texts("#matches, #selection div") == ["5 found"]
    browser.press("Enter", "Enter", "Enter")
    assert (browser.texts("#matches"), selected()[1]) == (["3 of 5 found"], "20.5")
    assert browser.complaints() == []


def test_tips_follow_the_view_and_agree_with_the_tables(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 2)
    posting = ("mpi_irecv_request", 1)
    scene.call(0, "MPI_Irecv", 0, 4000, 10, [posting], memory_kind="device", path="pinned")
    arrival = ("mpi_irecv", 1, scene.world, 0, 5000, 1)
    scene.call(0, "MPI_Wait", 4000, 10000, 11, last=[arrival], path="mapped")
    scene.send(1, 0, 0, 100, 9, size=5000)
    open_page(browser, build, scene.close())
    assert tip_at(browser, "#lanes", 0.3, 0.15)[2] == "5,000 bytes, device memory, path mapped"
    assert browser.texts("#traffic td")[-5:] == ["device", "mapped", "received", "1", "4.9 KiB"]
    browser.value("document.getElementById('lanes-scroller').focus()")
    browser.press("+", "ArrowRight")
    tip = browser.texts("#tip div")
    assert tip[::2] == ["MPI_Wait at app.c:11", "completes requests of 5,000 bytes, path mapped"]


def test_collectives_are_in_the_matrix_and_the_sizes(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 2)
    scene.collective("Allreduce", [(0, 100), (0, 100)], 10)
    scene.send(0, 1, 100, 200, 11, size=70)
    scene.receive(1, 0, 100, 200, 12, size=70)
    open_page(browser, build, scene.close())
    both = "73 bytes in 1 message and 1 block of collectives"
    assert tip_at(browser, "#matrix", 0.8, 0.3)[1] == both
    for menu in ("#matrix-traffic", "#sizes-traffic"):
        browser.choose(menu, "collectives")
    assert browser.texts("#tip div")[1] == "3 bytes in 1 block of collectives"
    assert browser.texts("#sizes > span") == ["2 B to < 4 B", "2"]


def test_long_names_leave_the_figures_in_a_small_window(browser, build, tmp_path):
    scene = Scene(tmp_path / ("trace" * 40), 2, name="w" * 400)
    scene.function, scene.file = "solve<" + "T" * 400, "/src/" + "f" * 200 + ".cpp"
    staged = {"memory_kind": "device", "path": "pinned", "unfinished_gpu_work": 1}
    scene.call(
        0, "r" * 400, 0, 10**8, inside=partial(scene.receive, 0, 1, 0, 10**8, 30, 10**9, **staged)
    )
    scene.send(1, 0, 4000, 4100, 9, size=10**9, **staged)
    scene.call(scene.stream(0, "staging stream 1"), "copy to device", 5000, 10**7)
    scene.call(scene.stream(0, "stream 7"), "k" * 400, 0, 10000)
    browser.open(open_page(browser, build, scene.close()), size=(1024, 768))
    browser.click("#findings button")
    assert len(browser.texts("#sites th")) == 12 and browser.texts("#kernels td")[1] == "1"
    holders = "[...document.querySelectorAll('html, .table')]"
    assert (
        browser.value(f"{holders}.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id)") == []
    )


def test_many_ranks_scroll_and_share_cells(browser, build, tmp_path):
    scene = Scene(tmp_path / "trace", 130)
    for rank in range(130):
        scene.send(rank, (rank + 1) % 130, 0, 100, 1)
        scene.receive(rank, (rank - 1) % 130, 100, 1000, 2)
    open_page(browser, build, scene.close())
    assert "joins 2 ranks" in browser.texts("#matrix-note")[0]
    scroller = "document.getElementById('lanes-scroller')"
    browser.value(f"{scroller}.scrollTop = 1e6; {scroller}.dispatchEvent(new Event('scroll'))")
    assert tip_at(browser, "#lanes-scroller", 0.01, 0.995) == ["rank 129 thread 0"]
    assert browser.complaints() == []


def test_a_huge_trace_is_aggregated_and_says_so(browser, any_job):
    build = any_job.build
    trace = any_job.run(
        build.path / "bench" / any_job.mpi / "calls", "--calls=300000", ranks=1
    ).trace
    assert open_page(browser, build, trace).stat().st_size < 10**7
    (notice,) = browser.texts("#aggregation")
    assert "Aggregated: of 300," in notice and "a sample" in notice
    assert "point-to-point" in browser.texts("#timeline-legend span")
    drawn, rounding = browser.value("""{
        const {lanes: [lane], binWidth, fullLevel} = data.timeline;
        const bins = Array.from({length: lane.bins.length / 4}, (_, bin) =>
            sharesOf(data.timeline, lane, bin)[0].share * binWidth);
        const spans = lane.spans.filter(span => span.activity === "point-to-point");
        [sum(bins) + sum(spans.map(s => s.end - s.start)), bins.length * binWidth / fullLevel];
    }""")
    browser.click("#findings button")
    assert "Finding 1 loses most" in browser.texts("#selection div")[0]
    assert drawn == pytest.approx(browser.value("report.job.mpi_ns"), abs=rounding)
    assert browser.complaints() == []
    open_page(browser, build, trace, "--to", "1e-6")
    assert browser.texts("#aggregation") == browser.complaints() == []


def test_a_summary_has_tables_and_no_timeline(browser, any_job):
    summary = any_job.run("planted", "imbalance", flags=["--record", "summary"]).trace
    open_page(browser, any_job.build, summary)
    assert "This is a summary" in browser.texts("#notes li")[0]
    assert any(text.startswith("planted.c:") for text in browser.texts("#sites td"))
    assert browser.texts("#timeline-section") == browser.complaints() == []

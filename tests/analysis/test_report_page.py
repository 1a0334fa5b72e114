"""The report's page in headless Chromium."""

import re
import shutil

import pytest
from browser import CONTROL, Browser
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
    choice = "document.getElementById('matrix-kind')"
    browser.value(f"{choice}.value = 'host'; {choice}.dispatchEvent(new Event('change'))")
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

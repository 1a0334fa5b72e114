"""Drives headless Chromium through its DevTools pipe, with real pointer and key events."""

import base64
import fcntl
import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

from harness import TIME_LIMIT

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # which root cannot have; only pages that the tests made are opened
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
CONTROL = 2


def pipe_above_standard_files() -> list[int]:
    """So that moving one end to 3 or 4 cannot close another."""
    ends = os.pipe()
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in ends]
    for end in ends:
        os.close(end)
    return moved


class Browser:
    def __init__(self, program: str, profile: Path) -> None:
        its_input, self.commands = pipe_above_standard_files()
        self.answers, its_output = pipe_above_standard_files()
        redirect = f'exec "$@" 3<&{its_input} 4>&{its_output}'
        self.process = subprocess.Popen(
            ["bash", "-c", redirect, "bash", program, *FLAGS, f"--user-data-dir={profile}"],
            pass_fds=(its_input, its_output),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(its_input)
        os.close(its_output)
        self.unread = b""
        self.last_id = 0
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            assert select.select([self.answers], [], [], TIME_LIMIT)[0], "Chromium is silent"
            chunk = os.read(self.answers, 1 << 20)
            assert chunk, "Chromium has ended"
            self.unread += chunk
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method: str, **parameters: Any) -> Any:
        self.last_id += 1
        command = {"id": self.last_id, "method": method, "params": parameters, **self.session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.last_id:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, *methods: str) -> list[Any]:
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(
        self,
        page: Path,
        scheme: str = "light",
        size: tuple[int, int] = (1280, 2400),
        view: str = "",
    ) -> None:
        self.send("Page.navigate", url="about:blank")  # a new view alone would load nothing
        width, height = size
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **metrics)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[preference])
        self.send("Page.setLifecycleEventsEnabled", enabled=True)
        self.events.clear()
        loaded = ("load", self.send("Page.navigate", url=page.as_uri() + view)["loaderId"])
        while all((e["name"], e["loaderId"]) != loaded for e in self.seen("Page.lifecycleEvent")):
            self.receive()

    def value(self, expression: str) -> Any:
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """Of the elements that fit and are showing."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(e => e.checkVisibility()).map(e => e.innerText)")

    def box(self, selector: str) -> dict[str, float]:
        found = f"document.querySelector({json.dumps(selector)})"
        self.value(f"{found}.scrollIntoView({{block: 'nearest'}})")
        return self.value(f"{found}.getBoundingClientRect().toJSON()")

    def mouse(self, kind: str, x: float, y: float, **details: Any) -> None:
        self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, **details)

    def click(self, selector: str) -> None:
        box = self.box(selector)
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, x, y, button="left", clickCount=1)

    def press(self, *keys: str) -> None:
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.send("Input.dispatchKeyEvent", type=kind, key=key)

    def choose(self, menu: str, value: str) -> None:
        found = f"document.querySelector({json.dumps(menu)})"
        self.value(f"{found}.value = {json.dumps(value)}")
        for kind in ("input", "change"):
            self.value(f"{found}.dispatchEvent(new Event('{kind}', {{bubbles: true}}))")

    def complaints(self) -> list[Any]:
        """Whatever the page logged, threw or asked a network for since it was opened."""
        self.value("0")
        logged = self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        asked = [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]
        return logged + asked[1:]

    def screenshot(self, path: Path) -> None:
        path.write_bytes(base64.b64decode(self.send("Page.captureScreenshot")["data"]))

    def close(self) -> None:
        os.close(self.commands)  # Chromium ends with its pipe
        try:
            self.process.wait(TIME_LIMIT)
        finally:
            self.process.kill()
            os.close(self.answers)

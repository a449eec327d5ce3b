"""Headless Chromium, driven over its DevTools pipe: no port is opened, and no driver needed."""

import json
import os
import select
import shutil
import subprocess
import time

_NAMES = ("chromium", "chromium-browser", "google-chrome")
CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)
_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
)
_PATIENCE = 120
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "PageDown": 34, "ArrowDown": 40}


class Browser:
    def __init__(self, profile):
        flags = [*_FLAGS, f"--user-data-dir={profile}"]
        if os.geteuid() == 0:  # Chromium does not start as root otherwise
            flags.append("--no-sandbox")
        # It takes commands on descriptor 3, and answers on 4.
        plumbing = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self._process = subprocess.Popen(
            ["sh", "-c", plumbing, "sh", CHROMIUM, *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread, self._count, self._session = b"", 0, {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()  # which makes it quit
        self._process.wait(_PATIENCE)
        self._process.stdout.close()

    def call(self, method, **params):
        self._count += 1
        message = {"id": self._count, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._read()).get("id") != self._count:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, fragment=""):
        if self.run("location.hash") or fragment:  # else only the fragment might change
            self._load("about:blank")
        self._load(path.as_uri() + fragment)
        self.wait_until("document.querySelector('main > *')")  # a large case is unpacked first
        # Chromium drops keys and clicks until it has drawn the page.
        self.run("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def _load(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not self.seen("Page.loadEventFired"):
            self._read()

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def press(self, key):
        """A real key press, which the browser itself may act on."""
        event = {"key": key, "windowsVirtualKeyCode": _KEY_CODES.get(key) or ord(key.upper())}
        text = "\r" if key == "Enter" else key if len(key) == 1 else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
        self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def click_on(self, selector):
        """A real click of the mouse, in the middle of the element."""
        x, y = self.run(
            f"""{{ const node = document.querySelector({json.dumps(selector)});
              node.scrollIntoView({{ block: "center" }});
              const box = node.getBoundingClientRect();
              [box.x + box.width / 2, box.y + box.height / 2] }}"""
        )
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def wait_until(self, condition):
        deadline = time.monotonic() + _PATIENCE
        while not self.run(f"Boolean({condition})"):
            assert time.monotonic() < deadline, f"it never happened: {condition}"
            time.sleep(0.02)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def run(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.run(f"{found}.map((node) => node.textContent)")

    def click(self, selector):
        self.run(f"document.querySelector({json.dumps(selector)}).click()")

    def search(self, text):
        self.run("document.getElementById('search').select()")
        self.run("document.getElementById('search').focus()")
        self.call("Input.insertText", text=text)

    def show(self, id):
        """Clicks the case in the list, and waits for it."""
        self.run(
            f"""new Promise((done) => {{
              const ids = [...document.querySelectorAll(".row .id")];
              const link = ids.find((id) => id.textContent === {json.dumps(id)}).parentNode;
              if (link.href === location.href) return done();
              const main = document.querySelector("main");
              new MutationObserver(() => done()).observe(main, {{ childList: true }});
              link.click();
            }})"""
        )

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium hangs"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has quit"
            self._unread += piece
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

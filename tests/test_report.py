import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import cli, metrics
from playwright.sync_api import sync_playwright

import policygrad

ATTACK = "<script>alert(1)</script>"
OFFLINE = ["--disable-background-networking", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.mark.slow
def test_the_page_in_a_browser():
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs chromium on PATH")
    name = "$x_<img src=x>$"
    policygrad.train("CartPole-v1", steps=20_000, actor_lr=0.3, out=name)
    policygrad.measure(name, 32)
    tried = policygrad.try_change(name, {"actor_lr": 1e-3}, ATTACK, seeds=3)
    cli("report", name, tried["b"], "--out", "report.html")

    events = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: request.url.startswith(("data:", "file:")) or events.append(request.url))
        page.goto(Path("report.html").resolve().as_uri())
        text = page.inner_text("body")
        assert all(words in text for words in (ATTACK, name, "step_too_large", "actor_lr", "The least error"))
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 7
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert events == []


@pytest.mark.slow
def test_100_000_updates_make_a_small_page(cartpole):
    shutil.copytree(cartpole.path, "run")
    rows = metrics("run")
    with Path("run/metrics.jsonl").open("w") as file:
        for update in range(100_000):
            file.write(json.dumps(rows[update % len(rows)] | {"update": update + 1, "steps": 1024 * update}) + "\n")
    assert policygrad.write_report("run").stat().st_size < 1_000_000

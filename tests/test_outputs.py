"""No command replaces a file that it did not write."""

import io
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import TESTS
from matplotlib.figure import Figure
from PIL import Image

import policygrad
from policygrad.cli import policygrad as commands

CORRIDOR = TESTS.parent / "examples" / "corridor.json"


def picture(kind, **options):
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, kind, **options)
    return file.getvalue()


@pytest.fixture
def run():
    return shutil.copytree(TESTS / "stored" / "format-1/ppo", "run")


OUTPUTS = {
    "a.html": (lambda run, **more: policygrad.write_report(run, out="a.html", **more), b"<!doctype html>policygrad"),
    "a.onnx": (lambda run, **more: policygrad.export(run, "a.onnx", **more), b"\x08\x08\x12\x07pytorch"),
    "run/policy.onnx": (policygrad.export, b"\x08\x08\x12\x07pytorch"),
    "a.gif": (lambda run, **more: policygrad.play(run, "a.gif", **more), picture("GIF", loop=0)),
    "a.png": (lambda run, **more: policygrad.measure(CORRIDOR, plot="a.png", **more), picture("PNG")),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTPUTS)
def test_a_users_file_is_kept_and_our_own_is_replaced(name, run):
    write, theirs = OUTPUTS[name]
    Path(name).write_bytes(theirs)
    with pytest.raises(policygrad.BadInput, match="--force"):
        write(run)
    assert Path(name).read_bytes() == theirs
    write(run, force=True)
    assert Path(name).read_bytes() != theirs
    write(run)


def test_files_that_no_option_names_are_kept_too(run):
    for name in ("run/measure.json", "baseline.png"):
        Path(name).write_text("mine")
    with pytest.raises(policygrad.BadInput, match=r"measure\.json"):
        policygrad.measure(run)
    with pytest.raises(policygrad.BadInput, match=r"baseline\.png"):
        policygrad.run_lesson("baseline", out=".")


def test_a_plot_without_our_name_in_it_as_version_0_1_drew_them():
    Figure((15, 4.4), dpi=110).savefig("old.png", metadata={"Software": None})
    policygrad.measure(CORRIDOR, plot="old.png")
    assert Image.open("old.png").info["Software"] == "policygrad"


def test_a_journal_with_notes_added_is_kept():
    def write(*more):
        CliRunner().invoke(commands, ["journal", "--out", "notes.md", *more], catch_exceptions=False)

    Path("runs").mkdir()
    Path("runs/journal.jsonl").write_text('{"time": "1", "task": "a", "change": "b", "why": "c", "result": "d"}\n')
    for _ in range(2):
        write()
    edited = Path("notes.md").read_text() + "\nMy own thoughts.\n"
    Path("notes.md").write_text(edited)
    with pytest.raises(policygrad.BadInput, match="--force"):
        write()
    assert Path("notes.md").read_text() == edited
    write("--force")
    assert "thoughts" not in Path("notes.md").read_text()

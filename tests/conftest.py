import os
import tempfile
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ.setdefault("POLICYGRAD_CACHE", str(Path(__file__).parents[1] / ".test_cache"))
os.environ["XDG_STATE_HOME"] = str(Path(__file__).parents[1] / ".test_cache" / "state")
os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(Path(tempfile.gettempdir(), "policygrad-hypothesis")))

import hypothesis

import policygrad
from policygrad import runtime
from policygrad.processes import collect_garbage_seldom

collect_garbage_seldom()
runtime.platform()  # before any test starts JAX, so that this process compiles as its children do
hypothesis.settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cartpole(tmp_path_factory):
    """A finished run, for tests that only read it."""
    return policygrad.train("CartPole-v1", steps=50_000, seed=11, out=tmp_path_factory.mktemp("shared") / "cartpole")


@pytest.fixture(autouse=True)
def audited_only_where_it_matters(request, monkeypatch):
    """The audit before training costs a second for each environment."""
    if request.module.__name__ not in ("test_allowance", "test_audit", "test_doctor", "test_report", "test_sharing"):
        monkeypatch.setattr("policygrad.training.jobs.audit_runs", lambda *_: None)

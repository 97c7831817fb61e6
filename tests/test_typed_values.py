"""Words on a command line or in a file reach the library as what the user meant."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import policygrad
from policygrad.cli import policygrad as commands
from policygrad.settings import Settings, resolve

MEANINGS = {
    "no": False,
    "Yes": True,
    "OFF": False,
    "on": True,
    "FALSE": False,
    "none": None,
    "None": None,
    "'no'": "no",
    '"on"': "on",
    "y": "y",
    "nothing": "nothing",
    "3e-4": 3e-4,
    "[yes, 'no', {on: off}]": [True, "no", {"on": False}],
}


@pytest.fixture
def parsed(monkeypatch):
    """What a command hands to its Python form."""

    class Called(Exception):
        pass

    def stop(*positional, **named):
        raise Called(positional, named)

    for name in ("train", "sweep", "try_change"):
        monkeypatch.setattr(policygrad, name, stop, raising=False)

    def parse(*words):
        with pytest.raises(Called) as call:
            CliRunner().invoke(commands, words, catch_exceptions=False)
        return call.value.args

    return parse


@pytest.mark.parametrize("text", MEANINGS)
def test_an_argument_means_the_same_wherever_it_is_typed(text, parsed):
    Path("a.yaml").write_text(f"max_grad_norm: off\nEnv-Args:\n  x: {text}\n")
    mapping = f"{{x: {text}}}"
    (_, grid), _ = parsed("sweep", "E", "--vary", f"env_args={mapping},{{x: 1, z: 2}}")
    assert len(grid["env_args"]) == 2
    ways = [
        resolve({}, Path("a.yaml")).settings.env_args,
        parsed("train", "E", "--env-arg", f"x={text}")[1]["env_args"],
        parsed("train", "E", "--env-args", mapping)[1]["env_args"],
        parsed("try", "run", "--set", f"env_args={mapping}")[1]["changes"]["env_args"],
        grid["env_args"][0],
    ]
    assert {json.dumps(Settings(env_args=way).env_args) for way in ways} == {json.dumps({"x": MEANINGS[text]})}


@pytest.mark.parametrize("name", [name for name, field in Settings.model_fields.items() if field.annotation is bool])
def test_a_switch_leaves_the_environment_alone(name, parsed):
    flag = f"--{name}"
    for words, value in (([flag, "E"], "true"), (["E", flag], "true"), ([flag, "False", "E"], "False")):
        positional, named = parsed("train", *words)
        assert (positional, named[name]) == (("E",), value)

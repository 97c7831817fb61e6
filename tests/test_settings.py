from pathlib import Path

import pytest
from helpers import cli, python, same_weights

import policygrad
from policygrad import BadInput
from policygrad.settings import Settings, preset_names, resolve
from policygrad.settings.schedule import Ramp
from policygrad.training.planning.plan import Plan

TYPED = {
    "a.toml": "steps = 1e6\nactor-lr = 3e-4\nhidden = [32, 32]\nreplay_size = 100_000\njoint_clip = true\nlam='1:0'",
    "b.yaml": "steps: 1e6\nactor_lr: 3e-4  # note\nhidden: 32,32\nreplay_size: 100_000\njoint_clip: yes\nlam: 1:0\n",
    "c.JSON": '{"steps": 1e6, "Actor_LR": "3e-4", "hidden": [32, 32], "joint_clip": true, "lam": [1, 0]}',
}


@pytest.mark.parametrize("name", TYPED)
def test_config_files_as_people_type_them(name):
    Path(name).write_bytes(b"\xef\xbb\xbf" + TYPED[name].replace("\n", "\r\n").encode())
    right = Settings(steps=10**6, actor_lr=3e-4, hidden=(32, 32), joint_clip=True, lam="1:0")
    assert resolve({}, Path(name)).settings == right


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "gama: 0.9", "Did you mean gamma"),
        ("a.yaml", "gamma: 0,9", "decimal point"),
        ("a.yaml", "gamma: 0.9\ngamma: 0.8", "duplicate"),
        ("a.yaml", "gamma: !!python/object/apply:os.getcwd []", "constructor"),
        ("a.yaml", "- gamma", "names with their values"),
        ("a.json", '{"lam": 1, "lam": 0}', "twice"),
        ("a.json", '{"gamma": true}', "number"),
        ("a.toml", "[ppo]\ngamma = 0.9", "top level"),
        ("a.toml", "gamma = ", "line 1|end of document"),
        ("a.toml", " \n", "is empty"),
        ("a.yaml", "gamma:\xa00.9\nlam: 1", "no-break space"),
        ("a.json", '{\n// mine\n"lam": 1}', "'// mine'"),
        ("a.ini", "gamma = 1", ".toml"),
    ],
)
def test_bad_config_files(name, text, message):
    Path(name).write_text(text, encoding="utf-8")
    with pytest.raises(BadInput, match=message):
        resolve({}, Path(name))


def test_flag_then_file_then_preset_then_default():
    Path("a.toml").write_text("gamma = 0.5\nlam = 0.5\n")
    settings, preset, *_ = resolve({"gamma": 0.7}, Path("a.toml"), "folklore")
    assert (preset, settings.gamma, settings.lam, settings.actor_lr, settings.epochs) == (
        "folklore",
        0.7,
        0.5,
        3e-4,
        10,
    )
    assert resolve({}, env_id="Acrobot-v1").preset == "Acrobot-v1"
    assert resolve({}, preset="default", env_id="Acrobot-v1").settings == Settings()


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_serves_every_algorithm(preset):
    for algo in ("reinforce", "a2c", "ppo", "trpo", "dqn"):
        assert resolve({"algo": algo}, preset=preset).settings.algo == algo


def test_schedules():
    assert [Ramp.of(Settings(lam="0.9:0.5").lam).at(progress) for progress in (0, 0.5, 1)] == pytest.approx(
        [0.9, 0.7, 0.5]
    )
    assert Ramp.of("cosine:1:0").at(1 / 3) == pytest.approx(0.75)


def test_only_an_unchosen_minibatch_shrinks_to_the_batch():
    small = {"num_envs": 1, "rollout_steps": 32}
    assert Plan.new("CartPole-v1", small).settings.minibatch_size == 32
    with pytest.raises(BadInput, match="larger than the batch"):
        Plan.new("CartPole-v1", small | {"minibatch_size": 64})


def test_a_setting_with_no_effect_is_pointed_out(caplog):
    Plan.new("CartPole-v1", {"algo": "a2c", "clip_range": 0.1})
    assert "clip_range has no effect on a2c" in caplog.text


def test_a_runs_settings_repeat_it(cartpole):
    assert same_weights(cartpole.path, policygrad.train("CartPole-v1", config=cartpole.path / "settings.json").path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("CartPol-v1", "Did you mean CartPole-v1"),
        ("missing.py:Env", "no file"),
        ("CartPole-v1 --gamma 1.5", "Try 0.99"),
        ("CartPole-v1 --gamma nan", "gamma"),
        ("CartPole-v1 --gama 0.9", "Did you mean --gamma"),
        ("CartPole-v1 --learning-rate 0.1", "Did you mean --actor-lr"),
        ("CartPole-v1 --algo pp0", "Did you mean ppo"),
        ("CartPole-v1 --max-grad-norm -1e-2", "greater than 0"),
        ("CartPole-v1 --minibatch-size 5000", "larger than the batch"),
        ("CartPole-v1 --preset folkore", "Did you mean folklore"),
        ("CartPole-v1 --env-arg speed=3", "speed"),
        ("CartPole-v1 --hidden 100000,100000", "GB of memory"),
        ("CartPole-v1 --num-envs 1e6 --rollout-steps 1e6", "GB of memory"),
        ("CartPole-v1 --algo dqn --replay-size 1e10", "Lower replay_size"),
        ("Pendulum-v1 --algo dqn", "discrete"),
        ("FrozenLake-v1 --backend compiled", "--backend gymnasium"),
    ],
)
def test_bad_input_gets_one_line_before_any_work(arguments, words):
    done = cli("train", *arguments.split(), status=2)
    assert words in done.stderr
    assert done.stderr.count("\n") == 1
    assert not list(Path().iterdir())


def test_help_and_reading_a_run_import_no_jax(cartpole):
    code = f"""
import sys, policygrad, policygrad.cli
policygrad.load({str(cartpole.path)!r}).act([0, 0, 0, 0]); policygrad.diagnose({str(cartpole.path)!r})
print("jax" in sys.modules)"""
    assert python(code) == "False"

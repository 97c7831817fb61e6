"""`eval`, `play` and `export`."""

from typing import Any

import click

import policygrad
from policygrad.cli import options, text
from policygrad.settings import FIRST_EVAL_SEED

first_seed = click.option("--seed", type=int, default=FIRST_EVAL_SEED, help="The first episode's seed.")


@click.command("eval")
@click.argument("run")
@click.option("--episodes", type=int, help="Episodes per policy. As in training's closing evaluation by default.")
@first_seed
@options.best
@options.env
@click.option("--env-arg", multiple=True, metavar="NAME=VALUE", help="Replace one of the run's arguments.")
@click.option("--controller", metavar="FILE.py:function", help="A rule to beat, which plays the same episodes.")
@options.prints(text.scores)
def evaluate(env_arg: tuple[str, ...], **named: Any) -> dict[str, Any]:
    """Score RUN's policy, greedy and sampled, beside a random one."""
    return policygrad.evaluate(**named, env_args=options.env_arguments(env_arg))


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.gif", help="RUN/episode.gif by default.")
@first_seed
@options.best
@options.env
@options.force
@options.prints(lambda result: f"Wrote {result['file']}: an episode with a return of {text.number(result['return'])}.")
def play(**named: Any) -> dict[str, Any]:
    """Film a greedy episode. This needs no display."""
    return policygrad.play(**named)


@click.command()
@click.argument("run")
@click.option("--out", metavar="FILE.onnx", help="RUN/policy.onnx by default.")
@options.best
@options.force
@options.prints(lambda result: f"Wrote {result['file']}")
def export(**named: Any) -> dict[str, Any]:
    """Write RUN's greedy policy as one self-contained ONNX file."""
    return {"file": policygrad.export(**named)}


COMMANDS = [evaluate, play, export]

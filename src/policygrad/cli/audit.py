"""`audit`."""

from typing import Any

import click

import policygrad
from policygrad.cli import options


@click.command()
@click.argument("env")
@click.option("--env-arg", multiple=True, metavar="NAME=VALUE", help="An argument for the environment.")
@click.option("--max-episode-steps", type=int, help="A time limit for each episode.")
@click.option("--steps", type=int, help="The most steps to take. 250,000 by default.")
@click.option("--seconds", type=float, help="The most time to take. 20 by default.")
@click.option("--seed", type=int, help="The seed of the experiments. 0 by default.")
@options.prints(lambda result: result["text"])
def audit(env: str, env_arg: tuple[str, ...], **named: Any) -> dict[str, Any]:
    """Experiment on ENV, to find the slips that make it teach the wrong thing. This trains nothing."""
    env_args = {name: options.literal(text) for name, text in options.pairs(env_arg, "--env-arg").items()}
    given = {name: value for name, value in named.items() if value is not None}
    result = policygrad.audit(env, env_args=env_args, **given)
    return result.as_dict() | {"text": str(result), "exit_failed": bool(result.problems)}


COMMANDS = [audit]

"""The typed settings, their schedules, config files and presets."""

from policygrad.settings.decisions import Decision
from policygrad.settings.fields import EVAL_EPISODES, FIRST_EVAL_SEED, Settings, canonical, validate
from policygrad.settings.files import read_mapping
from policygrad.settings.resolve import Resolved, preset_names, read_config, resolve, with_rates_as_given
from policygrad.settings.traits import Traits

__all__ = [
    "EVAL_EPISODES",
    "FIRST_EVAL_SEED",
    "Decision",
    "Resolved",
    "Settings",
    "Traits",
    "canonical",
    "preset_names",
    "read_config",
    "read_mapping",
    "resolve",
    "validate",
    "with_rates_as_given",
]

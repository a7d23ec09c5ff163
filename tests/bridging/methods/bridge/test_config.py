"""Every tuning parameter of `bridge` has a row in the ablation benchmark or a stated role."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest

from troth.bridging.methods.bridge.config import BridgeConfig

MAX_FIELD_COUNT = 45
STAGE_CONFIG_CLASSES = [type(stage_config) for stage_config in vars(BridgeConfig()).values()]
ABLATION_BENCHMARK_PATH = Path(__file__).parents[4] / "benchmarks" / "bridge_stages.py"
# A comment that starts with a role, and the field that follows it.
ROLE_PATTERN = re.compile(r"# (?:Prior|Error rate|Effect size|Accuracy|Output)\b.*\n(?: +#.*\n)* +(\w+):")


def test_field_count_is_bounded():
    assert sum(len(fields(config_class)) for config_class in STAGE_CONFIG_CLASSES) <= MAX_FIELD_COUNT


@pytest.mark.parametrize("config_class", STAGE_CONFIG_CLASSES)
def test_every_field_is_ablated_or_has_a_role(config_class):
    benchmark_source = ABLATION_BENCHMARK_PATH.read_text(encoding="utf-8")
    ablated_names = re.findall(rf"\b{config_class.__name__}\((\w+)=", benchmark_source)
    documented_names = ROLE_PATTERN.findall(inspect.getsource(config_class))
    assert {*ablated_names, *documented_names} == {field.name for field in fields(config_class)}

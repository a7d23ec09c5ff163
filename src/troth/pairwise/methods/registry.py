"""Every method of `leaderboard` by name, with its default configuration."""

from troth.pairwise.methods.auto import build_judge_model_method
from troth.pairwise.methods.bradley_terry import build_bradley_terry_method
from troth.pairwise.methods.config import BradleyTerryConfig, JudgeModelConfig

METHODS = {
    method.name: method
    for method in (
        build_judge_model_method(JudgeModelConfig()),
        build_bradley_terry_method(BradleyTerryConfig()),
    )
}
DEFAULT_METHOD = "auto"

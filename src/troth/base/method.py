"""The interface of every method: fit an input, and score a later input with the fitted model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import polars as pl

from troth.base.model import AlignedModel, Model
from troth.core.convergence import Convergence


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A method's output. Each job subclasses it with its own arrays and summary entries."""

    model: Model = field(default_factory=Model)
    convergence: Convergence = field(default_factory=Convergence)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)  # added to the result's tables


NetworkType = TypeVar("NetworkType")
SettingsType = TypeVar("SettingsType")
FitType = TypeVar("FitType", bound=Fit)


@dataclass(frozen=True)
class Method(Generic[NetworkType, SettingsType, FitType]):
    """A named pair of functions. `score` evaluates new objects or items with the fitted parameters."""

    name: str
    fit: Callable[[NetworkType, SettingsType], FitType]
    score: Callable[[NetworkType, SettingsType, AlignedModel], FitType]
    description: str = ""  # a sentence for the report

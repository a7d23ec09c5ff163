"""The configuration of a server process, and the settings that each forum stores."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from troth.bridging.model_namer import ModelNamer

DEFAULT_FORUM = "default"  # the forum of the routes that have no /forums/{forum} prefix
UP_DOWN_SCALE = (-1.0, 1.0)  # the only scale whose midpoint is a pass


@dataclass(frozen=True)
class ServiceSettings:
    """The options of `troth serve` that apply to all forums."""

    database_url: str = field(repr=False)  # may contain a password
    # The share of the fitted votes that must change to trigger a refit. None disables automatic refits.
    refit_share: float | None = 0.05
    thread_count: int = 1  # for a refit
    public_url: str | None = None  # the base of participants' links; by default that of the request
    namer: ModelNamer | None = None  # labels the axes and camps after a refit


@dataclass(frozen=True)
class ForumSettings:
    """The settings of a forum's ranking and consultation. The field names are the keys of the stored JSON."""

    scale: tuple[float, float] | None = None  # the values of a down vote and of an up vote, if explicit
    verified: bool = False
    down_rate: float | None = None  # as for `troth.rank`, which estimates it if it is None
    has_groups: bool = False  # whether the forum's rows in `troth_groups` define its camps
    groups_path: str | None = None  # the file from which those rows are copied; never set through HTTP
    groups_checksum: str | None = None  # of that file when it was last copied
    public: bool = False  # whether /participate/{forum} is served
    closed: bool = False  # whether participants' new votes and statements are refused
    invitation_only: bool = False
    shows_results: bool = False  # to participants
    cookie_secret: str = field(default="", repr=False)  # signs participants' cookies; set when first needed

    @property
    def vote_range(self) -> tuple[float, float]:
        """The scale of the stored votes."""
        return self.scale or UP_DOWN_SCALE

    @property
    def is_consultation(self) -> bool:
        """Whether the forum has ever been public. Its fits then omit hidden items, and are redacted more."""
        return bool(self.cookie_secret)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, settings_json: str) -> Self:
        values = json.loads(settings_json)
        scale = values.pop("scale", None)
        return cls(scale=scale and tuple(scale), **values)

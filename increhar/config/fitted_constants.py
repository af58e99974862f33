"""Decision constants that were fitted on benchmark data, and that a user should rarely change."""

from typing import Annotated

from msgspec import Meta

from increhar.config.setting_groups import UnitFloat, define_setting_group

NonNegativeWeight = Annotated[float, Meta(ge=0, le=1000)]
SignedWeight = Annotated[float, Meta(ge=-100, le=100)]


@define_setting_group
class FittedConstants:
    """Each version stores these with its recipe, so a release that refits them changes no existing model's output."""

    sure_lead: NonNegativeWeight = 0.7
    borderline_inside: NonNegativeWeight = 0.2
    borderline_outside: NonNegativeWeight = 0.5
    early_exit_scale: NonNegativeWeight = 0.3
    distance_weight: NonNegativeWeight = 3.0
    stillness_weight: NonNegativeWeight = 5.0
    jitter: Annotated[float, Meta(gt=0, le=1000)] = 0.04
    background_weight: NonNegativeWeight = 8.0
    mirror_below: UnitFloat = 0.88
    mirror_odds: NonNegativeWeight = 2.7
    mirror_floor: UnitFloat = 0.05
    tempo_deviation: Annotated[float, Meta(ge=0.01, le=1000)] = 0.35

    event_cost: NonNegativeWeight = 8.0
    event_bias: SignedWeight = 1.0
    event_mirror_cost: NonNegativeWeight = 1.0
    event_trim: UnitFloat = 0.7
    event_weights: Annotated[tuple[SignedWeight, ...], Meta(min_length=5, max_length=5)] = (-0.3, 0.5, 0.65, 0.3, 0.5)
    event_odds_ranges: Annotated[tuple[SignedWeight, ...], Meta(min_length=4, max_length=4)] = (-4.0, 4.0, -6.0, 4.0)
    event_floor: Annotated[float, Meta(ge=1e-12, le=1)] = 1e-3

"""The settings as typed keywords, for editors. `make docs` writes this file from `Settings`."""

from typing import Literal, TypedDict


class SettingKeywords(TypedDict, total=False):
    accel_var_percentile: float
    accel_var_threshold: float | None
    adapt_fingerprints: bool
    assumed_length_m: float
    attention_heads: int
    attributes: list[str]
    baseline_rows: int
    batch_size: int | None
    boosting_learning_rate: float
    boosting_leaves: int
    boosting_rounds: int
    candidates_per_example: int
    column_map: dict[str, str]
    conflict_pet_s: float
    context_weight: float
    critical_headway_s: float
    cut_in_s: float
    dagster_port: int | None
    derivation_frames: int
    device: Literal["auto", "cpu", "cuda"]
    dropout: float | None
    end_position_m: float | None
    end_time: str | None
    exclude_features: list[str]
    extensions: list[str]
    false_alarm_rate: float
    false_claim_share: float
    feed_forward_width: int
    fill_missing_headway: bool
    fine_tuning_steps: int | None
    folds: int
    following_gap_m: float
    forest_tree_rows: int
    forest_trees: int
    hard_accel_mps2: float
    hard_acceleration_mps2: float
    hard_braking_mps2: float
    hard_cornering_mps2: float
    hide_share: float
    high_drac_mps2: float
    kept_history: int
    kept_runs: int
    lane_change_percentile: float
    lane_change_threshold: float | None
    lanes: list[int]
    learning_rate: float | None
    logistic_c: float
    lost_worker_s: int
    low_ttc_s: float
    map_classes: dict[str, str]
    map_date_order: Literal["day_first", "month_first", "year_first"] | None
    map_length_unit: Literal["metres", "feet"]
    map_rate_hz: float
    map_reference: Literal["front", "centre"]
    map_speed_unit: Literal["m/s", "km/h", "ft/s", "mph", "knots"] | None
    map_time_unit: Literal["s", "ms", "us", "ns"]
    map_units: dict[str, str]
    max_accel_mps2: float
    max_gradient_norm: float
    max_speed_mps: float | None
    max_styles: int
    min_lane_stay_frames: int
    mlflow_browser_url: str | None
    mlflow_port: int | None
    mlflow_uri: str | None
    models: list[str]
    name_pattern: str | None
    neighbourhood_m: float
    network_layers: int
    network_width: int
    ngsim_units: Literal["auto", "feet", "metres"]
    paper_epochs: int
    pool_simulated: bool
    private_radius_m: float
    ramp_lanes: list[str]
    rating_kind: Literal["auto", "classes", "numbers"]
    ratings_file: str | None
    reaction_s: float
    recipe: Literal["default", "paper"]
    schedule_cron: str
    score_interval: float
    scorecard_period: Literal["week", "month"]
    seed: int
    segment_frames: int
    settle_s: float
    shortest_episode_s: float
    shortest_event_s: float
    shortest_exposure_m: float
    shortest_exposure_s: float
    shortest_speeding_s: float
    shortest_tailgating_s: float
    site: str | None
    sites: list[str]
    smoothing_frames: int
    speeding_mps: float
    start_position_m: float | None
    start_time: str | None
    step_frames: int
    stranger_share: float
    sub_window_frames: int
    swap_share: float
    tailgating_s: float
    thresholds_per_site: bool
    time_headway_percentile: float
    time_headway_threshold: float | None
    time_zone: str | None
    traffic: Literal["auto", "complete", "subset"]
    train_steps: int | None
    training_queue: str | None
    vehicle_classes: list[Literal["motorcycle", "car", "truck"]]
    warm_up_share: float
    weight_decay: float | None

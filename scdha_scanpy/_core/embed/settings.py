"""The numbers behind each preset. docs/method.md gives the reason for each difference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    transform: str
    minmax: bool
    # Cells to fit on: at most this many, of which this many are the most unusual ones.
    pool: int
    unusual: int
    # The non-negative autoencoder.
    genes: int
    filters: int
    filter_steps: int
    filter_rate: float
    weigh_by_noise: bool  # else genes are ranked by the spread of their encoder weights
    # The variational ensemble.
    components: int  # principal components to train on; 0 trains on the genes
    models: int
    snapshots: int
    latent: int
    steps: int
    rate: float
    kl_weight: float
    noise: float
    denoise: bool  # start as a linear map, and learn to reconstruct a cell's neighbourhood
    anneal: bool
    batch_size: int
    clustering: str


DEFAULT = Settings(
    transform="auto",
    minmax=False,
    pool=8_000,
    unusual=1_500,
    genes=1_200,
    filters=1,
    filter_steps=70,
    filter_rate=1.5e-3,
    weigh_by_noise=True,
    components=64,
    models=4,
    snapshots=1,
    latent=32,
    steps=100,
    rate=6e-3,
    kl_weight=0.01,
    noise=0.25,
    denoise=True,
    anneal=True,
    batch_size=96,
    clustering="hierarchy",
)
PRESETS = ("default", "paper")
EPOCH_STEPS = 50
MANY_CELLS = 50_000


def settings_for(preset: str, n_cells: int) -> Settings:
    if preset == "default":
        return DEFAULT
    pool = 5_000 if n_cells >= MANY_CELLS else 2_000
    return Settings(
        transform="paper",
        minmax=True,
        pool=pool,
        unusual=0,
        genes=5_000,
        filters=3,
        filter_steps=10 * EPOCH_STEPS,
        filter_rate=1e-3,
        weigh_by_noise=False,
        components=0,
        models=3,
        snapshots=3,
        latent=25 if n_cells >= MANY_CELLS else 15,
        steps=33 * EPOCH_STEPS,
        rate=5e-4,
        kl_weight=0.01,
        noise=0.25,
        denoise=False,
        anneal=False,
        batch_size=max(2, min(pool, n_cells) // EPOCH_STEPS),
        clustering="spectral",
    )

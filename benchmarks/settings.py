"""The training settings that every library is given, in no library's own words."""

from dataclasses import dataclass

POLICIES = ("depthwise", "leafwise", "symmetric")


@dataclass(frozen=True)
class Settings:
    """Leaf-wise trees obey `leaves` alone, and the others `depth` alone."""

    device: str
    threads: int
    rounds: int
    depth: int
    policy: str = "depthwise"
    leaves: int = 255
    learning_rate: float = 0.1
    bins: int = 255
    l2: float = 1.0
    min_child_weight: float = 1.0
    min_child_samples: int = 1  # only gpuboost and LightGBM obey it
    sampled_share: float = 1.0  # of the rows, and of the columns, that each tree sees
    watches_auc: bool = False  # of the held-out rows, after every round
    only_sets: bool = False  # gpuboost splits categories as XGBoost and LightGBM do, with no statistics
    vector_leaves: bool = False  # one tree a round for all the classes

    @property
    def on_gpu(self) -> bool:
        return self.device == "cuda"

    @property
    def max_depth(self) -> int | None:
        return None if self.policy == "leafwise" else self.depth

    @property
    def max_leaves(self) -> int | None:
        return self.leaves if self.policy == "leafwise" else None

    @property
    def multi_strategy(self) -> str:
        return "multi_output_tree" if self.vector_leaves else "one_output_per_tree"

    def __str__(self) -> str:
        size = f"{self.leaves} leaves" if self.max_leaves else f"depth {self.depth}"
        sampling = (
            f"{self.sampled_share:.0%} of rows and columns" if self.sampled_share < 1 else "no sampling"
        )
        size += ", vector leaves" * self.vector_leaves
        return (
            f"{self.rounds} rounds, {self.policy}, {size}, learning rate {self.learning_rate}, "
            f"{self.bins} bins, L2 {self.l2:g}, minimum child weight {self.min_child_weight:g}, "
            f"{sampling}, threads: {self.threads}"
        )

"""What a bundle holds. `pack` writes it, and `run` reads it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

FILE_NAME = "manifest.json"


@dataclass(frozen=True)
class Artifact:
    model: str
    variant: str  # A schedule, or what else sets this build apart.
    is_small: bool

    @property
    def name(self) -> str:
        return f"{self.model}.{self.variant}.{'small' if self.is_small else 'full'}"

    def packed_in(self, bundle: Path) -> Path:
        return bundle / "models" / f"{self.name}.so.gz"


@dataclass(frozen=True)
class Manifest:
    version: str
    is_rehearsal: bool  # Sized for the test GPU, with PyTorch on the CPU.
    checked: list[Artifact]
    timed: list[Artifact]

    def write(self, bundle: Path) -> None:
        (bundle / FILE_NAME).write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def read(bundle: Path) -> "Manifest":
        fields = json.loads((bundle / FILE_NAME).read_text())
        for key in ("checked", "timed"):
            fields[key] = [Artifact(**each) for each in fields[key]]
        return Manifest(**fields)

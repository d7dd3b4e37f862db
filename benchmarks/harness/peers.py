"""Peers live in environments of their own, because their requirements conflict."""

import fcntl
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

ENVIRONMENTS = Path(__file__).parents[1] / ".peers"


@dataclass(frozen=True)
class Peer:
    """A name for an environment, and the pip requirements that fill it."""

    name: str
    requirements: tuple[str, ...]

    def python(self) -> Path:
        """The environment's interpreter. Made on first use, and when the requirements change."""
        home = ENVIRONMENTS / self.name
        python, installed = home / "bin" / "python", home / "requirements.txt"
        wanted = [*self.requirements, "pandas", "scikit-learn"]
        ENVIRONMENTS.mkdir(exist_ok=True)
        with (ENVIRONMENTS / f"{self.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not installed.exists() or installed.read_text().splitlines() != wanted:
                print(f"Installing {self.name} in {home}", file=sys.stderr)
                venv.create(home, clear=True, symlinks=True, with_pip=True)
                install = [str(python), "-m", "pip", "install", "--quiet", *wanted]
                subprocess.run(install, check=True, stdout=sys.stderr)
                installed.write_text("\n".join(wanted))
        return python


IMBALANCED_LEARN = Peer("imbalanced-learn", ("imbalanced-learn>=0.14.2",))
IMBALANCED_ENSEMBLE = Peer("imbalanced-ensemble", ("imbalanced-ensemble>=0.2.3",))
INTELEX = Peer("scikit-learn-intelex", ("scikit-learn-intelex",))

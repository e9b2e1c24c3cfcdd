"""Our speed against other libraries'. They are no dependencies: each needs an environment of its own.

python -m venv .venv-normflows && .venv-normflows/bin/pip install normflows
python -m venv .venv-torch && .venv-torch/bin/pip install torch numpy
git clone https://github.com/pclucas14/pixel-cnn-pp .venv-torch/pixel-cnn-pp
python -m venv .venv-probability && .venv-probability/bin/pip install 'tensorflow-probability[tf]'
"""

from __future__ import annotations

from pathlib import Path

import peer_models
import sampler
import training
from measure import apart, in_turn


def _python(name: str) -> str:
    python = Path(__file__).parent.parent.absolute() / f".venv-{name}" / "bin" / "python"
    if not python.exists():
        raise SystemExit(f"{python} is missing.\n{__doc__}")
    return str(python)


def _compare(title: str, theirs: float, ours: float) -> None:
    print(f"{title}: {theirs:.1f} s, against our {ours:.1f} s: {theirs / ours:.2f} times as long")


def normflows() -> None:
    python = _python("normflows")
    glow, ours = in_turn(
        lambda: apart(peer_models.normflows_glow, python=python),
        training.stepping("glow", **training.GLOW, gradient_checkpointing=0, n_batch_init=16),
    )
    _compare(f"normflows' Glow ({glow['parameters']:,} parameters), a step", glow["step"], ours["best"])


def pytorch() -> None:
    python = _python("torch")
    checkout = str(Path(python).parent.parent / "pixel-cnn-pp")
    port, ours = in_turn(
        lambda: apart(peer_models.pytorch_pixelcnn, checkout, python=python),
        training.stepping("pixelcnn", batch_size=4, init_batch_size=4),
    )
    _compare("The PyTorch port of PixelCNN++, a step", port["step"], ours["best"])
    _compare("The same, until the first step is done", port["first"], ours["start"] + ours["step"])
    print(f"The same, peak memory: {port['memory']:.2f} GB, against our {ours['memory']:.2f} GB")


def probability() -> None:
    python = _python("probability")
    pixelcnn, ours = in_turn(
        lambda: apart(peer_models.probability_pixelcnn, python=python),
        training.stepping("pixelcnn", batch_size=4, init_batch_size=1),
    )
    title = f"TensorFlow Probability's PixelCNN ({pixelcnn['parameters']:,} parameters)"
    _compare(f"{title}, a step", pixelcnn["step"], ours["best"])
    cached = apart(sampler.measure_here, "pixelcnn", [16])["16"][0]
    _compare(f"{title}, 16 samples as 1,024 times one pass", 1024 * pixelcnn["forward"], cached)

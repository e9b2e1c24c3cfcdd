"""Mixtures of Gaussians over the discriminator's scores: fitted on the host, and sampled in the graph."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_gen.checkpoints.state import read_state, write_state
from tf_gen.compat import Session, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.nn.randomness import Randomness
from tf_gen.nn.weights import normal, weight
from tf_gen.optim.packing import by_name

MIXTURES = ("map", "map_lhs", "nowlan", "sklearn", "skfi_random", "skfi_kmeans")
COVARIANCES = ("full", "diag", "spherical")
Parameters = tuple[np.ndarray, np.ndarray, np.ndarray]
# Keeps a component that has lost all its points finite.
_FEW = 1e-12
_FITTED = (
    "weights_",
    "means_",
    "covariances_",
    "sums_",
    "precisions_cholesky_",
    "converged_",
    "lower_bound_",
)


class _OneStepMixture:
    """One EM step in each `fit`. It has started once `weights_`, `means_` and `covariances_` are set."""

    weights_: Any = None
    means_: Any = None
    covariances_: Any = None
    # NumPy's global generator, unless a RandomState is put here.
    random_state: Any = np.random

    def __init__(self, n_comp: int, d_enc: int, do_map: bool) -> None:
        self.n_comp, self.d_enc, self.do_map = n_comp, d_enc, do_map

    def _random_shares(self, count: int) -> np.ndarray:
        shares = self.random_state.uniform(size=(count, self.n_comp))
        return shares / shares.sum(axis=1, keepdims=True)

    def _shares(self, x: np.ndarray) -> np.ndarray:
        """[N,K]. In logs: far from every component, the densities themselves are all 0."""
        variances, axes = np.linalg.eigh(np.asarray(self.covariances_, np.float64))
        variances = np.maximum(variances, _FEW * np.abs(variances).max(axis=1, keepdims=True) + 1e-100)
        offsets = np.einsum("nki,kij->nkj", x[:, None] - self.means_, axes)
        logs = np.log(self.weights_ + 1e-300) - 0.5 * (offsets**2 / variances + np.log(variances)).sum(axis=2)
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        return shares / shares.sum(axis=1, keepdims=True)

    def _estimate(self, x: np.ndarray, shares: np.ndarray) -> Parameters:
        raise NotImplementedError

    def _maximise(self, x: np.ndarray, shares: np.ndarray) -> None:
        pi, mu, sigma = self._estimate(x, shares)
        if self.do_map:  # Dirichlet(2) and normal-inverse-Wishart(0, 1, d + 2, 0.1 I) priors
            n, counts = len(x), shares.sum(axis=0)[:, None, None]
            scatter = counts * sigma + counts / (counts + 1) * mu[:, :, None] * mu[:, None]
            sigma = (0.1 * np.eye(self.d_enc) + scatter) / (counts + 2 * self.d_enc + 4)
            pi, mu = (n * pi + 1) / (n + self.n_comp), (counts / (counts + 1))[:, 0] * mu
        self.weights_, self.means_, self.covariances_ = pi, mu, sigma


class NumpyMAPMoG(_OneStepMixture):
    def __init__(
        self,
        n_comp: int,
        d_enc: int,
        do_map: bool = True,
        reg_covar: float | None = None,
        init_params: str = "random",
    ) -> None:
        if init_params not in ("random", "lhs"):
            raise SettingError(f"init_params must be random or lhs, not {init_params!r}.")
        super().__init__(n_comp, d_enc, do_map)
        self.reg_covar, self.init_params = reg_covar, init_params

    def _estimate(self, x: np.ndarray, shares: np.ndarray) -> Parameters:
        counts = shares.sum(axis=0) + _FEW
        mu = shares.T @ x / counts[:, None]
        offsets = x[:, None] - mu
        sigma = np.einsum("nk,nki,nkj->kij", shares, offsets, offsets) / counts[:, None, None]
        return counts / counts.sum(), mu, sigma + (self.reg_covar or 0) * np.eye(self.d_enc)

    def _start_on_latin_hypercube(self) -> None:
        count, random = self.n_comp, self.random_state
        cells = np.stack([random.permutation(count) for _ in range(self.d_enc)], axis=1)
        self.means_ = 6 * (cells + random.uniform(size=cells.shape)) / count - 3
        self.weights_, self.covariances_ = (
            np.full(count, 1 / count),
            unit_covariances("full", count, self.d_enc),
        )

    def fit(self, x: Any) -> NumpyMAPMoG:
        x = np.asarray(x, np.float64)
        if self.weights_ is None and self.init_params == "lhs":
            self._start_on_latin_hypercube()
        elif self.weights_ is None:
            self._maximise(x, self._random_shares(len(x)))
        self._maximise(x, self._shares(x))
        return self


class NowlanMoG(_OneStepMixture):
    """Online EM: the sufficient statistics are decaying sums over the batches."""

    # For each component, the weighted sum of (1, x)(1, x)^T.
    sums_: Any = 0.0

    def __init__(self, n_comp: int, d_enc: int, decay_gamma: float, do_map: bool = False) -> None:
        super().__init__(n_comp, d_enc, do_map)
        self.decay_gamma = decay_gamma

    def _estimate(self, x: np.ndarray, shares: np.ndarray) -> Parameters:
        padded = np.column_stack([np.ones(len(x)), x])
        self.sums_ = self.decay_gamma * self.sums_ + np.einsum("nk,ni,nj->kij", shares, padded, padded)
        counts = self.sums_[:, 0, 0] + _FEW
        moments = self.sums_ / counts[:, None, None]
        mu = moments[:, 0, 1:]
        return counts / counts.sum(), mu, moments[:, 1:, 1:] - mu[:, :, None] * mu[:, None]

    def fit(self, x: Any) -> NowlanMoG:
        x = np.asarray(x, np.float64)
        self._maximise(x, self._random_shares(len(x)) if self.weights_ is None else self._shares(x))
        return self


def default_mogs(
    key: str,
    n_comp: int,
    d_enc: int,
    cov_type: str,
    decay_gamma: float | None,
    em_steps: int,
    map_em: bool,
    reg_covar: float | None,
) -> Any:
    """The host-side mixture that `--mog-type` names."""
    if key not in MIXTURES:
        raise SettingError(f"--mog-type must be one of {', '.join(MIXTURES)}, not {key!r}.")
    if key.startswith("sk"):
        try:
            from sklearn.mixture import GaussianMixture
        except ImportError as error:
            raise SettingError(
                f"--mog-type {key} needs scikit-learn: install the `sklearn` extra."
            ) from error
        return GaussianMixture(
            n_comp,
            covariance_type=cov_type,
            max_iter=em_steps,
            init_params="kmeans" if key == "skfi_kmeans" else "random",
            warm_start=key == "sklearn",
            reg_covar=reg_covar or 1e-6,
        )
    if cov_type != "full":
        raise SettingError(f"--mog-type {key} has full covariances; --cov-type {cov_type} needs sklearn.")
    if key != "nowlan":
        return NumpyMAPMoG(n_comp, d_enc, map_em, reg_covar, "lhs" if key == "map_lhs" else "random")
    if decay_gamma is None:
        raise SettingError("--mog-type nowlan needs --decay-gamma.")
    return NowlanMoG(n_comp, d_enc, decay_gamma, map_em)


def unit_covariances(cov_type: str, components: int, size: int) -> np.ndarray:
    if cov_type not in COVARIANCES:
        raise SettingError(f"--cov-type must be one of {', '.join(COVARIANCES)}, not {cov_type!r}.")
    one = {"full": np.eye(size), "diag": np.ones(size), "spherical": np.ones(())}[cov_type]
    return np.repeat(one[None], components, axis=0)


def fit_batch(mixture: Any, scores: np.ndarray, cov_type: str, fix_cov: bool, fix_pi: bool) -> Parameters:
    with warnings.catch_warnings():
        # A few EM steps on each batch are not meant to converge.
        warnings.filterwarnings("ignore", ".*did not converge|Number of distinct clusters")
        mixture.fit(np.asarray(scores, np.float64))
    components, size = mixture.means_.shape
    if fix_cov:
        mixture.covariances_ = unit_covariances(cov_type, components, size)
        if hasattr(mixture, "precisions_cholesky_"):
            mixture.precisions_cholesky_ = mixture.covariances_.copy()
    if fix_pi:
        mixture.weights_ = np.full(components, 1 / components)
    return mixture.weights_, mixture.means_, mixture.covariances_


def fitted_state(mixture: Any) -> dict[str, Any]:
    """What the next fit starts from, as JSON."""
    return {name: np.asarray(value).tolist() for name, value in vars(mixture).items() if name in _FITTED}


def set_fitted_state(mixture: Any, state: Mapping[str, Any]) -> None:
    """An empty state makes the next fit start afresh."""
    for name in _FITTED:
        vars(mixture).pop(name, None)
    vars(mixture).update({name: np.array(x) if isinstance(x, list) else x for name, x in state.items()})


class Mixture:
    def __init__(self, components: int, size: int, cov_type: str) -> None:
        units = unit_covariances(cov_type, components, size).astype(np.float32)
        self.pi = weight("mog_pi", [components], 1 / components, trainable=False)
        self.mu = weight("mog_mu", [components, size], normal(1.0), trainable=False)
        self.sigma = weight("mog_sigma", units.shape, lambda *_: units, trainable=False)
        self._state = by_name([self.pi, self.mu, self.sigma])

    def set(self, session: Session, parameters: Parameters) -> None:
        write_state(session, self._state, dict(zip(self._state, parameters)))

    def as_arrays(self, session: Session) -> dict[str, np.ndarray]:
        """Under the keys of the original's files of encodings."""
        return dict(zip(("pi", "mu", "sig"), read_state(session, self._state).values()))

    def sample(self, random: Randomness, count: int) -> Tensor:
        passed = random.uniform("component", [count, 1]) > tf.cumsum(self.pi)[:-1]
        chosen = tf.reduce_sum(tf.cast(passed, tf.int32), axis=1)
        noise = random.normal("mixture noise", [count, self.mu.shape[1]])
        if len(self.sigma.shape) == 3:
            # Unlike a Cholesky factor, this root exists for the singular covariances of a new discriminator.
            variances, axes = tf.linalg.eigh(self.sigma)
            roots = tf.gather(axes * tf.sqrt(tf.maximum(variances, 0.0))[:, None], chosen)
            offsets = tf.linalg.matvec(roots, noise)
        else:
            offsets = noise * tf.reshape(tf.gather(tf.sqrt(self.sigma), chosen), [count, -1])
        return tf.stop_gradient(tf.gather(self.mu.read_value(), chosen) + offsets)

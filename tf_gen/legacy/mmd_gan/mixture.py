"""`EncodingMoG`: a mixture of Gaussians on the discriminator's scores, as `full_run`'s `mog_model`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from tf_gen import atomic
from tf_gen.compat import Session, Tensor, tf
from tf_gen.errors import SettingError
from tf_gen.legacy.session.conventions import Names
from tf_gen.models.mmd_gan import mixture
from tf_gen.models.mmd_gan.mixture import Mixture


class EncodingMoG:
    def __init__(
        self,
        n_dims: int,
        n_comp: int,
        linked_gan: Any,
        np_mog: Any,
        n_data_samples: int,
        enc_batch_size: int,
        filename: Names | None = None,
        cov_type: str = "full",
        fix_cov: bool = False,
        fix_pi: bool = False,
        re_init_at_step: int | None = None,
        store_encodings: bool = False,
    ) -> None:
        self.d_enc, self.n_comp, self.linked_gan, self.np_mog = n_dims, n_comp, linked_gan, np_mog
        self.n_data_samples, self.enc_batch_size, self.filename = n_data_samples, enc_batch_size, filename
        self.cov_type, self.fix_cov, self.fix_pi = cov_type, fix_cov, fix_pi
        self.re_init_at_step, self.store_encodings = re_init_at_step, store_encodings
        self.means_summary_op: Tensor | None = None
        self.last_batch = np.empty((0, n_dims), np.float32)

    def define_variables(self, score_size: int) -> Mixture:
        """Create the mixture's variables. `SNGan.training` calls this in each new graph."""
        if score_size != self.d_enc:
            raise SettingError(f"The mixture has {self.d_enc} dimensions, but the scores have {score_size}.")
        self.mixture = Mixture(self.n_comp, self.d_enc, self.cov_type)
        self.means_summary_op = tf.summary.histogram("mog/means", self.mixture.mu, collections=[])
        return self.mixture

    def set_batch_encoding(self) -> None:
        """Build the scores of the next real batch, which the step then trains on too."""
        gan = self.linked_gan
        self._batch_scores = gan.Dis(gan.incoming_batch, is_training=False)["x"]
        if self.store_encodings:
            batch = gan.get_data_batch(self.filename or gan.filename, self.enc_batch_size, shuffle_data=False)
            self._data_scores = gan.Dis(batch, is_training=False)["x"]

    def update_by_batch(self, sess: Session) -> None:
        self.last_batch, _ = sess.run([self._batch_scores, self.linked_gan.hold_batch])
        if np.isfinite(self.last_batch).all():  # otherwise the losses are about to show the divergence
            fitted = mixture.fit_batch(self.np_mog, self.last_batch, self.cov_type, self.fix_cov, self.fix_pi)
            self.mixture.set(sess, fitted)

    def init_np_mog(self) -> None:
        """Make the next fit start afresh."""
        mixture.set_fitted_state(self.np_mog, {})

    def store_encodings_and_params(self, sess: Session, summary_folder: str, step: int) -> None:
        batches = [sess.run(self._data_scores) for _ in range(0, self.n_data_samples, self.enc_batch_size)]
        atomic.write_arrays(
            Path(summary_folder, f"encodings_step_{step}.npz"),
            enc=np.concatenate(batches)[: self.n_data_samples],
            batch=self.last_batch,
            **self.mixture.as_arrays(sess),
        )

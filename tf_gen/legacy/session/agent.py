"""`Agent`: a model's folders and run settings, and training on the default graph."""

from __future__ import annotations

import os
from typing import Any

from tf_gen.compat import Tensor, tf
from tf_gen.flags import FLAGS
from tf_gen.legacy.session.conventions import Names, first_name
from tf_gen.session.iterations import Operations, Tensors
from tf_gen.session.my_session import MySession, event_writer
from tf_gen.session.turns import NetPicker, Schedule


def prepare_folder(filename: Names, sub_folder: str = "", set_folder: bool = True) -> tuple[str, str, str]:
    """The checkpoint folder, the summary folder and the checkpoints' prefix, under FLAGS.DEFAULT_OUT."""
    name = first_name(filename)
    ckpt_folder, summary_folder = (
        os.path.join(FLAGS.DEFAULT_OUT, f"{name}_{kind}", sub_folder) for kind in ("ckpt", "log")
    )
    if set_folder:
        os.makedirs(ckpt_folder, exist_ok=True)
        os.makedirs(summary_folder, exist_ok=True)
    return ckpt_folder, summary_folder, os.path.join(ckpt_folder, f"{name}.ckpt")


class Agent:
    def __init__(
        self,
        filename: Names,
        sub_folder: str,
        load_ckpt: bool = False,
        do_trace: bool = False,
        do_save: bool = True,
        debug_mode: bool | None = False,
        debug_step: int = 800,
        query_step: int = 500,
        log_device: bool = False,
        imbalanced_update: Schedule = None,
        print_loss: bool = True,
    ) -> None:
        self.ckpt_folder, self.summary_folder, self.save_path = prepare_folder(filename, sub_folder)
        self.filename, self.sub_folder = filename, sub_folder
        self.load_ckpt, self.do_trace, self.do_save = load_ckpt, do_trace, do_save
        self.debug, self.debug_step, self.query_step = debug_mode, debug_step, query_step
        self.log_device, self.imbalanced_update, self.print_loss = log_device, imbalanced_update, print_loss

    def train(
        self,
        op_list: Operations,
        loss_list: Tensors,
        global_step: Tensor,
        max_step: int | None = None,
        step_per_epoch: int | None = None,
        summary_op: Tensor | None = None,
        summary_image_op: Tensor | None = None,
        imbalanced_update: Schedule = None,
        force_print: bool = False,
        mog_model: Any = None,
    ) -> None:
        """Call `full_run` if `debug` is False, and `debug_mode` if it is True. With None, only write the graph."""
        if imbalanced_update is not None:
            self.imbalanced_update = imbalanced_update
        if not isinstance(self.imbalanced_update, list | tuple | str | NetPicker | None):
            raise AssertionError(
                f"imbalanced_update must be a list, a tuple, a string or a NetPicker, not {self.imbalanced_update!r}."
            )
        if self.debug is None:
            event_writer(self.summary_folder, tf.get_default_graph()).close()
            FLAGS.print(f"The graph was written to {self.summary_folder}.")
            return
        if not isinstance(self.debug, bool):
            raise AttributeError(f"debug_mode must be None, True or False, not {self.debug!r}.")
        shared: dict[str, Any] = {
            "op_list": op_list,
            "loss_list": loss_list,
            "global_step": global_step,
            "summary_op": summary_op,
            "summary_folder": self.summary_folder,
            "ckpt_folder": self.ckpt_folder,
            "max_step": self.debug_step if self.debug else max_step,
            "print_loss": self.print_loss,
            "query_step": self.query_step,
            "imbalanced_update": self.imbalanced_update,
        }
        with MySession(
            self.do_save, self.do_trace, self.save_path, self.load_ckpt, self.log_device
        ) as session:
            if self.debug:
                session.debug_mode(**shared)
            else:
                session.full_run(
                    step_per_epoch=step_per_epoch,
                    summary_image_op=summary_image_op,
                    force_print=force_print,
                    mog_model=mog_model,
                    **shared,
                )

"""Queue runners that are fed by Python functions."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tf_gen.compat import Operation, Session, Tensor, no_deprecation_warnings, tf

PREFETCH = 4
_RELEASE_SECONDS = 1


class PyfuncRunner(tf.train.QueueRunner):
    """Threads call `func(*args, **kwargs)`, and put the dict that it returns (unless None) on a FIFO queue.

    `variables` maps each key to a placeholder of its type and shape. If `produces_batches`, a result holds
    several elements along its first axis. An exception in a thread stops the coordinator and closes the
    queue; StopIteration only closes it. The order is fixed only with one thread.
    """

    def __init__(
        self,
        variables: Mapping[str, Tensor],
        capacity: int,
        num_threads: int,
        produces_batches: bool,
        func: Callable[..., Mapping[str, ArrayLike] | None],
        *args: object,
        **kwargs: object,
    ) -> None:
        self._placeholders = dict(variables)
        self._produce = lambda: func(*args, **kwargs)
        self._produces_batches = produces_batches
        tensors = list(self._placeholders.values())
        shapes = [tensor.shape[1:] if produces_batches else tensor.shape for tensor in tensors]
        with tf.device("/cpu:0"), no_deprecation_warnings():
            queue = tf.FIFOQueue(capacity, [x.dtype for x in tensors], shapes, list(self._placeholders))
            enqueue = queue.enqueue_many if produces_batches else queue.enqueue
            super().__init__(queue, [enqueue(self._placeholders)] * num_threads)
            self._discard = tf.group(queue.dequeue())

    def batch(self, batch_size: int | None = None) -> dict[str, Tensor]:
        """Dequeue `batch_size` elements; by default, as much as one call of the function gives."""
        if batch_size is None and self._produces_batches:
            batch_size = next(iter(self._placeholders.values())).shape[0]
            if batch_size is None:
                raise ValueError("The placeholders do not fix a batch size, so `batch` needs one.")
        return self.queue.dequeue() if batch_size is None else self.queue.dequeue_many(batch_size)

    def create_threads(
        self, sess: Session, coord: tf.train.Coordinator = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        def close_on_stop() -> None:
            coord.wait_for_stop()
            self._release(sess, threads[:-1])
            self._close(sess, self.cancel_op)

        threads = [threading.Thread(target=self._fill, args=(sess, op, coord)) for op in self.enqueue_ops]
        if coord:
            threads.append(threading.Thread(target=close_on_stop))
        for thread in threads:
            thread.daemon = daemon
            if coord:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Session, enqueue: Operation, coord: tf.train.Coordinator) -> None:
        try:
            while not (coord and coord.should_stop()):
                if (arrays := self._produce()) is not None:
                    sess.run(enqueue, {x: arrays[name] for name, x in self._placeholders.items()})
        except (tf.errors.CancelledError, tf.errors.OutOfRangeError):
            pass  # the queue was closed
        except StopIteration:
            self._close(sess, self.close_op)
        except Exception as error:
            if coord:
                coord.request_stop(error)
            else:
                self.exceptions_raised.append(error)
                self._close(sess, self.close_op)
                raise

    def _release(self, sess: Session, fillers: Sequence[threading.Thread]) -> None:
        """Make room for the threads' last elements. TensorFlow prints a warning for each that it has to cancel."""
        with contextlib.suppress(RuntimeError, tf.errors.OpError):
            for thread in filter(threading.Thread.is_alive, fillers):
                sess.run(self._discard, options=tf.RunOptions(timeout_in_ms=1000 * _RELEASE_SECONDS))
                thread.join(_RELEASE_SECONDS)

    @staticmethod
    def _close(sess: Session, operation: Operation) -> None:
        try:
            sess.run(operation)
        except (RuntimeError, tf.errors.CancelledError):
            return  # the session has been closed, and the queue with it


def queue_runner(
    elements: Iterator[Mapping[str, ArrayLike]], like: Mapping[str, ArrayLike]
) -> dict[str, Tensor]:
    """Make tensors that give the next of `elements` in each evaluation. Every element has the shapes of `like`."""
    arrays = {name: np.asarray(value) for name, value in like.items()}
    placeholders = {name: tf.placeholder(array.dtype, array.shape) for name, array in arrays.items()}
    runner = PyfuncRunner(placeholders, PREFETCH, 1, False, next, elements)
    tf.add_to_collection(tf.GraphKeys.QUEUE_RUNNERS, runner)
    return runner.batch()

"""What a person sees of a run: its phases, its grids, its curves and its TensorBoard."""

import threading

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import toy
from tests.support import arrays_of, small_images
from tf_gen.report import progress
from tf_gen.report.curves import shown_range
from tf_gen.report.grids import Grid


def test_slow_work_names_itself_while_it_is_still_busy(monkeypatch):
    class Screen:
        shown = threading.Event()

        def write(self, text):
            if "sampling" in text and "0/16" in text:
                self.shown.set()

        flush = isatty = staticmethod(lambda: False)

    monkeypatch.setattr("sys.stderr", Screen())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    with progress.phase("sampling", 16):
        pass
    assert not Screen.shown.is_set()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    with progress.phase("sampling", 16):
        assert Screen.shown.wait(60)


def test_a_run_names_each_phase_and_ends_its_bar_before_the_last_scores(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_UPDATES_IN_A_FILE", 0)
    toy.run(tmp_path, data, max_steps=3)
    screen = capsys.readouterr().err
    phases = ["reading the", "building the", "initialising", "first step", "3/3", "scoring", "saving step 3"]
    places = [screen.index(words) for words in phases]
    assert places == sorted(places) and "\x1b" not in screen


def test_tensorboard_has_the_rate_the_gradients_norm_and_the_settings(data, tmp_path):
    toy.run(tmp_path, data, max_steps=1, nr_gpu=2, rate=0.25)
    events, saved = EventAccumulator(str(tmp_path)).Reload(), arrays_of(tmp_path)
    # After one step from zero, Adam's first moments are a tenth of the gradients.
    gradient = np.concatenate([saved[f"Variable_{index}"].ravel() for index in (2, 4, 6)]) * 10
    assert events.Scalars("gradient_norm/model")[0].value == pytest.approx(np.linalg.norm(gradient), rel=1e-4)
    assert events.Scalars("learning_rate/model")[0].value == 0.25
    assert b'"rate": 0.25' in events.Tensors("settings")[0].tensor_proto.string_val[0]


def test_a_grid_is_enlarged_without_smoothing_under_its_titles():
    images = small_images(6, channels=1)[0]
    picture = Grid.of_samples(images, ["кот", "a very long name " * 9, "$x$\n"]).picture("glow at step 5")
    assert picture.shape[1] >= 640
    np.testing.assert_array_equal(picture[40:256, :216, :1], images[0].repeat(27, 0).repeat(27, 1))
    for left in (0, 219, 438):
        assert picture[20:40, left : left + 216].min() < 100
    assert (Grid(images, "x").picture("step 5") != Grid(images, "x").picture("step 6")).any()


@pytest.mark.parametrize("count", [12, 500])
def test_one_spike_does_not_flatten_a_curve(count):
    falling = 3 + 5 * np.exp(-np.linspace(0, 5, count))
    assert shown_range([falling]) is None
    low, high = shown_range([np.insert(falling, 7, 1e9), falling[::5]])
    assert 2.5 < low < 3.04 and 8 < high < 8.5

"""MySession, Agent and rollback on graphs that hold no model of ours."""

import importlib
import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tf_gen
from tests.legacy_support import events_in
from tests.support import ROOT, arrays_of
from tf_gen import Agent, MySession, NetPicker
from tf_gen.compat import tf

pytestmark = pytest.mark.usefixtures("graph")


class Counting:
    """Two ops that count their runs. `advancing` says which of them advance the step."""

    def __init__(self, advancing=(0,), loss=0.5):
        self.step = tf_gen.global_step_config()
        self.counts = [tf.get_variable(name, initializer=0) for name in ("first", "second")]
        self.ops = [
            tf.group(count.assign_add(1), *([self.step.assign_add(1)] if index in advancing else []))
            for index, count in enumerate(self.counts)
        ]
        self.loss = tf.placeholder_with_default(loss, np.shape(loss))

    def train(self, steps, summary_op=None, keywords=(), **settings):
        agent = Agent("toy", "run", debug_step=steps, **settings)
        agent.train(self.ops, [self.loss], self.step, steps, summary_op=summary_op, **dict(keywords))
        return agent


def saved_steps(agent):
    return sorted(int(path.stem.rpartition("-")[2]) for path in Path(agent.ckpt_folder).glob("*.index"))


def printed_steps(capsys):
    return [int(step) for step in re.findall(r"global steps (\d+)", capsys.readouterr().out)]


@pytest.mark.parametrize("resource", [False, True])
def test_the_documented_example(resource, flags, capsys, monkeypatch):
    kinds, make = [], tf.get_variable

    def get_variable(*arguments, **keywords):
        variable = make(*arguments, **{**keywords, "use_resource": resource})
        kinds.append(variable.op.type)
        return variable

    monkeypatch.setattr(importlib.import_module("tensorflow.compat.v1"), "get_variable", get_variable)
    monkeypatch.setattr(tf, "get_variable", get_variable)
    page = (ROOT / "docs/legacy.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert f"`{capsys.readouterr().out.splitlines()[-1]}`" in page
    assert Path(flags.DEFAULT_OUT, "line_ckpt/first_try/line.ckpt-4.index").exists()
    assert kinds == ["VarHandleOp" if resource else "VariableV2"] * 4


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.parametrize(
    ("schedule", "advancing", "counts", "name"),
    [
        (None, (0,), (12, 12), 12),
        ((1, 5), (0,), (12, 3), 11),
        ([4, 1], (1,), (3, 12), 11),
        ((-3, 3), (0, 1), (8, 4), 11),
        (lambda: NetPicker(3, 2), (0, 1), (8, 4), 11),
    ],
)
def test_each_schedule_runs_each_op_the_stated_number_of_times(schedule, advancing, counts, name, debug):
    schedule = schedule() if callable(schedule) else schedule
    agent = Counting(advancing).train(12, imbalanced_update=schedule, debug_mode=debug)
    arrays = arrays_of(agent.ckpt_folder)
    assert (arrays["first"], arrays["second"], arrays["global_step"]) == (*counts, 12)
    assert saved_steps(agent) == [name]


@pytest.mark.parametrize(("losses", "share"), [([5.0, 0.0, 0.4], 0.25), ([0.5], 0.2), ([0.05], 1.0)])
def test_dynamic_updates_skip_the_first_op_after_1000_steps(losses, share):
    toy = Counting(advancing=(1,))
    np.random.seed(0)
    with MySession() as session:
        session.run(toy.step.assign(600))
        session.full_run(
            toy.ops, list(map(tf.constant, losses)), 1000, 1, toy.step, imbalanced_update="dynamic"
        )
        first, second = session.run(toy.counts)
    assert second == 1000
    assert (first - 400) / 600 == pytest.approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("schedule", "error"),
    [
        ("1,5", ValueError),
        ((0, 1), ValueError),
        ((2, 1), ValueError),
        ((1, 1, 1), AssertionError),
        (5, AssertionError),
    ],
)
def test_bad_schedules(schedule, error, flags):
    with pytest.raises(error, match="imbalanced_update"):
        Counting().train(4, imbalanced_update=schedule)
    assert not list(Path(flags.DEFAULT_OUT).rglob("*.index"))


def test_the_picker_and_the_periods_by_themselves():
    picker = NetPicker(2, 1)
    calls = [(picker.do_mog_update(), *picker.pick_ops("dg")) for _ in range(4)]
    assert calls == [(False, "d"), (False, "d"), (True, "g"), (False, "d")]
    assert [tf_gen.select_ops_to_update("ab", step, (-3, 3)) for step in range(4)] == [
        ["b"],
        ["a"],
        ["a"],
        ["b"],
    ]


@pytest.mark.parametrize(
    ("settings", "printed", "summarised"),
    [
        ({"query_step": 4}, [1, 3, 7], [1, 3, 7]),
        ({"query_step": 4, "imbalanced_update": (1, 2)}, [3, 7], [3, 7]),
        ({"query_step": 4, "debug_mode": True}, [1, 5], [1, 5]),
        ({"query_step": 1, "debug_mode": True}, [*range(1, 9)], [*range(1, 9)]),
        ({"query_step": 50, "debug_mode": True, "imbalanced_update": (1, 2)}, [0, 7], []),
    ],
)
def test_when_losses_are_printed_and_summarised(settings, printed, summarised, capsys):
    toy = Counting()
    agent = toy.train(8, tf.summary.scalar("loss", toy.loss), **settings)
    assert printed_steps(capsys) == printed
    events = events_in(agent.summary_folder)
    assert [event.step for tag in events.Tags()["scalars"] for event in events.Scalars(tag)] == summarised
    assert any(node.name == "global_step" for node in events.Graph().node)


def test_the_line_of_losses(capsys, flags):
    MySession.print_loss([0.12345, np.array([1, 2.345])], 7, 2)
    flags.SILENT_MODE = True
    MySession.print_loss([0.0])
    assert (
        capsys.readouterr().out
        == "Epoch 2, global steps 7, loss_list ['<0.123>', \"['<1.00>', '<2.35>']\"]\n"
    )


def test_the_timeline():
    toy = Counting()
    agent = toy.train(7, debug_mode=True, do_trace=True)
    trace = json.loads(Path(agent.summary_folder, "timeline.json").read_text())["traceEvents"]
    assert all({"ph", "pid", "name"} <= event.keys() for event in trace)
    assert sum(event["name"] == "AssignAddVariableOp" for event in trace if event["ph"] == "X") == 5 * 3
    assert events_in(agent.summary_folder).Tags()["run_metadata"] == [f"step{step}" for step in range(3, 8)]


@pytest.mark.parametrize("loss", [np.float32([0, np.nan]), 30001.0])
def test_debug_mode_saves_and_stops_at_an_abnormal_loss(loss):
    with pytest.warns(RuntimeWarning, match="stopped at step 1"):
        agent = Counting(loss=loss).train(20, debug_mode=True, do_trace=True)
    assert saved_steps(agent) == [1]
    assert json.loads(Path(agent.summary_folder, "timeline.json").read_text()) == {"traceEvents": []}
    with MySession() as session:
        assert not session.abnormal_save([-1e9, 30000.0], 0, None)


def test_full_run_raises_at_nan_and_saves_nothing(flags):
    with pytest.raises(AssertionError, match=r"diverged.*nan.*step 0"):
        Counting(loss=np.float32([0, np.nan])).train(3)
    assert not list(Path(flags.DEFAULT_OUT).rglob("*.index"))


def test_earlier_checkpoints_stay_and_a_copied_folder_loads(tmp_path):
    toy = Counting()
    for _ in range(3):
        agent = toy.train(2, load_ckpt=True)
    assert saved_steps(agent) == [2, 4, 6]
    copy = shutil.copytree(agent.ckpt_folder, tmp_path / "copy")
    (copy / "checkpoint").write_text('model_checkpoint_path: "/gone/toy.ckpt-6"\n')
    assert tf_gen.rollback({"n": toy.counts[0]}, copy) == ({"n": 6}, 6)
    (copy / "checkpoint").unlink()
    assert tf_gen.rollback(toy.counts, copy, "toy.ckpt-2") == ([2, 2], 2)
    for caught in (FileNotFoundError, FileExistsError):
        with pytest.raises(caught, match=r"toy\.ckpt-5"):
            tf_gen.get_ckpt(copy, "toy.ckpt-5")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        tf_gen.rollback([], tmp_path / "nowhere")


def test_awkward_variables_are_restored(tmp_path):
    start = tf.zeros([2])
    twins = [tf.Variable(start, name=name) for name in "ab"]
    split = tf.get_variable("split", [4, 2], partitioner=tf.fixed_size_partitioner(2))
    with MySession(do_save=True, save_path=tmp_path / "model") as session:
        session.run([twins[0].assign([1, 2]), twins[1].assign([3, 4])])
        expected = session.run([twins, split.as_tensor()])
        session.save_model(0, None)
    np.testing.assert_equal(tf_gen.rollback([twins, split.as_tensor()], tmp_path), (expected, 0))


def test_update_ops_and_a_list_of_variables(tmp_path):
    count, other = tf.get_variable("count", initializer=0), tf.get_variable("other", initializer=0)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, count.assign_add(1))
    with MySession(do_save=True, save_path=tmp_path / "model") as session:
        assert session.run_m_times(other, max_iter=3, trace=True, ckpt_var_list=[count]) == [0] * 3
        assert [session.run_once(count), session.run_once(count)] == [3, 3]
        session.save_model(3, None)
    assert arrays_of(tmp_path) == {"count": 3}


def test_leaving_early_closes_the_session_and_hides_nothing():
    with pytest.raises(KeyError), MySession() as session:
        raise KeyError
    with pytest.raises(RuntimeError, match="closed Session"):
        session.sess.run([])


def test_the_agents_debug_setting():
    toy = Counting()
    agent = toy.train(3, debug_mode=None)
    assert events_in(agent.summary_folder).Graph().node
    assert not saved_steps(agent)
    with pytest.raises(AttributeError, match="debug_mode"):
        toy.train(3, debug_mode=1)
    with pytest.raises(ValueError, match="max_step"):
        toy.train(None)


@pytest.mark.parametrize("active", [True, False])
def test_the_mixture_hook(active):
    toy, calls = Counting(), []
    model = SimpleNamespace(
        linked_gan=SimpleNamespace(train_with_mog=active),
        store_encodings=True,
        re_init_at_step=3,
        means_summary_op=tf.summary.scalar("means", 1.0),
        set_batch_encoding=lambda: calls.append("set"),
        update_by_batch=lambda sess: calls.append(f"fit {sess.run(toy.step)}"),
        store_encodings_and_params=lambda sess, folder, step: calls.append(f"store {step}"),
        init_np_mog=lambda: calls.append("init"),
    )
    agent = toy.train(4, tf.summary.scalar("loss", toy.loss), {"mog_model": model}, query_step=3)
    expected = ["set", "fit 0", "store 0", "fit 1", "fit 2", "store 2", "init", "fit 3"]
    assert calls == (expected if active else ["init"])
    assert [event.step for event in events_in(agent.summary_folder).Scalars("means")] == [1, 2]


def test_optimizers_and_their_slot_names():
    step, (a, b, c) = tf_gen.global_step_config(), (tf.get_variable(name, initializer=1.0) for name in "abc")
    _, optimizers = tf_gen.multi_opt_config([0.1, 0.1], optimizer=["adam", "RMSProp"])
    rates, pair = tf_gen.dis_gen_opt_config(
        SimpleNamespace(dis=0.3, gen=0.1), optimizer="momentum", global_step=step
    )
    ops = [optimizer.minimize(2 * x) for optimizer, x in zip([*optimizers, pair.gen], (a, b, c))]
    slots = {variable.op.name for variable in tf.global_variables() if "/" in variable.op.name}
    assert slots == {"a/Adam_0", "a/Adam_0_1", "b/RMSProp_1", "b/RMSProp_1_1", "c/Momentum_gen"}
    with MySession() as session:
        session.run(ops)
        assert session.run([a, b, c, rates.dis]) == pytest.approx([0.9, 1 - 0.2 / 1.3**0.5, 0.8, 0.3])
    assert tf_gen.multi_opt_config([0.1])[1].get_name() == "Adam"
    with pytest.raises(AttributeError, match="adagrad"):
        tf_gen.opt_config(0.1, optimizer="adagrad")

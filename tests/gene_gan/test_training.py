"""The schedule, the batches, the files that a run leaves, and the mistakes that the trainers name."""

import dataclasses
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tf_gen
from tests.gene_gan.conftest import QUICK
from tests.support import arrays_of, assert_same_arrays, built_training, log_of, small_images
from tf_gen.checkpoints.checkpoint import write_checkpoint
from tf_gen.compat import tf
from tf_gen.data.image_set import ImageSet
from tf_gen.legacy import dnagan, genegan
from tf_gen.models.dna_gan import config as dna_config
from tf_gen.models.gene_gan.config import Config
from tf_gen.models.gene_gan.data import Batches, Data, open_pairs, resized_for_training
from tf_gen.models.gene_gan.loss import dna_gan_losses
from tf_gen.models.gene_gan.network import Networks, trainable_in

FAMILIES = ["genegan", "dnagan"]
PHOTOS = [*QUICK, "--data", "photos", "-a", "Glasses"]


def numbered_images():
    """Each image holds its number; its bits are the attributes."""
    numbers = np.arange(24)
    images = ImageSet.of(np.tile(numbers.astype(np.uint8)[:, None, None, None], (1, 8, 8, 3)))
    signs = {"a": numbers % 2 * 2 - 1, "b": numbers // 2 % 2 * 2 - 1}
    return dataclasses.replace(images, attributes=signs, names=[f"{number}.png" for number in numbers])


@pytest.mark.parametrize("mismatched", [False, True])
def test_images_and_labels_stay_together_unless_asked(mismatched):
    images = numbered_images()
    batches = Batches(dna_config.Config(attributes=("a", "b"), batch_size=5), images, 2, None, mismatched)
    truth, agree = np.stack(list(images.attributes.values()), 1), []
    for inputs in (batches(draw, tower) for draw in range(6) for tower in range(2)):
        for stream, column, sign in (("Ax_0", 0, 1), ("Be_0", 0, -1), ("Ax_1", 1, 1), ("Be_1", 1, -1)):
            own, labels = truth[inputs[stream][:, 0, 0, 0]], inputs[f"label_{stream}"]
            assert (own[:, column] == sign).all() and (labels[:, column] == sign).all()
            agree.append((own == labels).all())
    assert all(agree) != mismatched


@pytest.mark.parametrize("shuffle", [True, False])
def test_pairs_stay_together(tmp_path, shuffle):
    images = numbered_images().subset(np.arange(23, 3, -1))
    for number in range(1, 24, 2):
        Image.new("L", (12, 12), 100 + number).save(tmp_path / f"{number}.bmp")
    config = Config(attribute="a", batch_size=4, shuffle=shuffle)
    batches = Batches(config, images, 2, open_pairs(str(tmp_path), images, "a"))
    for inputs in (batches(draw, tower) for draw in range(4) for tower in range(2)):
        np.testing.assert_array_equal(inputs["Ae_dst"], inputs["Ax_0"] + 100)


@pytest.mark.parametrize("size", [(8, 8), (16, 24), (40, 16)])
def test_training_resizes_as_tensorflow_1_did(size):
    images = small_images(2, (24, 32))[0]
    with tf.Graph().as_default(), tf.Session() as session:
        expected = session.run(tf.image.resize_bilinear(images, size))
    np.testing.assert_allclose(resized_for_training(images, size), expected, atol=0.501)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_schedule_and_the_clip(family):
    named = {"attribute": "a"} if family == "genegan" else {"attributes": ["a", "b"]}
    settings = {**named, "width": 2, "batch_size": 3, "d_lr": 0.5}
    with built_training(family, settings, numbered_images()) as (training, session):
        session.start_queues()
        critic, update, extremes = trainable_in(training.config.CRITICS), training.critic_update.run, []

        def watched(*arguments):
            values = update(*arguments)
            extremes.append(max(float(np.abs(x).max()) for x in session.execute(critic)))
            return values

        training.critic_update.run, counts = watched, []
        for iteration in (499, 500, 501):
            training.step(session, iteration)
            counts.append(len(extremes))
        assert counts == [1, 101, 102]
        assert training.towers.draw == (105 if family == "genegan" else 3)
        assert all(0.0099 < extreme <= 0.01 for extreme in extremes)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_printed_losses_are_those_of_the_log(runs, family):
    folder = runs[family][1]
    printed = re.findall(
        r"iter: (\d{6}),   g_loss: (\S+)    d_loss: (\S+)", Path(f"{folder}.out").read_text()
    )
    expected = [(x["step"] - 1, x["train_loss_G"], x["train_loss_D"]) for x in log_of(folder)]
    np.testing.assert_allclose(np.array(printed, float), expected, rtol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_leaves_the_originals_files(runs, family):
    folder, endings = runs[family][1], [""] if family == "genegan" else ["_2", "_0"]
    models = {path.stem for path in (folder / "model").glob("*.index")}
    assert models == {"model_000000.ckpt", "model_000004.ckpt", "model.ckpt"}
    assert_same_arrays(arrays_of(folder / "model"), arrays_of(folder))
    rows = {f"iter_{i:06d}_{j}{ending}.jpg" for i in (0, 4) for j in range(4) for ending in endings}
    assert {path.name for path in (folder / "sample_img").iterdir()} == rows
    tags = EventAccumulator(str(folder / "logs")).Reload().Tags()
    own = {"parallelogram", "Ax_Bx"} if family == "genegan" else {"loss_G/cycle_A", "loss_D/x"}
    assert {*own, "loss_G_nodecay", "loss_G_decay", "loss_D", "d_learning_rate"} <= set(tags["scalars"])
    assert tags["graph"] and ("Bx/image/3" if family == "genegan" else "Bx_1/image/3") in tags["images"]


@pytest.mark.slow
def test_an_originals_run_goes_on_and_is_never_overwritten(runs, command, photos):
    original = arrays_of(runs["genegan"][1])
    write_checkpoint(Path("old/model/model_000003.ckpt"), original)
    result = command("train_genegan", *PHOTOS, "--exp_dir", "old", "--max_steps", 13, "--keep_checkpoints", 2)
    assert result.out.startswith("iter: 000004,")
    kept = sorted(path.stem for path in Path("old/model").glob("model_*.index"))
    assert kept == [f"model_{i:06d}.ckpt" for i in (3, 8, 12)]
    assert_same_arrays(arrays_of("old/model/model_000003.ckpt"), original)


@pytest.mark.slow
def test_the_paired_variant_upgrades_a_checkpoint_of_trainable_variables(runs, command, photos):
    trainable = {k: x for k, x in arrays_of(runs["genegan"][1]).items() if not re.search("moving|RMSProp", k)}
    write_checkpoint(Path("train_log/model/model.ckpt"), trainable)
    assert "moving statistics" in command.refuses("tf_gen", "edit", "train_log", "-i", "a.jpg", "-t", "b.jpg")
    shutil.copytree(photos, "plain")
    flags = [*PHOTOS, "--exp_dir", "train_log_saveBN"]
    assert "restored" in command("train_genegan", *flags, "--paired", "plain", "--max_steps", 0).out
    upgraded = arrays_of("train_log_saveBN")
    assert_same_arrays({key: upgraded[key] for key in trainable}, trainable)
    assert all((x == 1).all() for key, x in upgraded.items() if key.endswith(("moving_variance", "RMSProp")))
    assert "restored" not in command("train_genegan", *flags, "--paired", "plain", "--max_steps", 1).out
    events = EventAccumulator("train_log_saveBN/logs").Reload()
    terms = ["e", "cycle_Ax", "cycle_Be", "Bx", "Ae", "parallelogram", "Ae_dst"]
    assert sum(events.Scalars(x)[0].value for x in terms) == pytest.approx(
        events.Scalars("loss_G_nodecay")[0].value
    )
    assert "Read plain" in command("train_genegan", *flags).err
    for path in Path("plain").glob("IMG*"):
        Image.new("RGB", (16, 16), "grey").save(path)
    assert "--paired is not as it was" in command.refuses("train_genegan", *flags)


@pytest.mark.slow
def test_fine_tuning_from_an_export_for_other_attributes(runs, command):
    flags, folder = runs["dnagan"]
    command("tf_gen", "export", folder, "small")
    more = ["-a", "1", "0", "--init_from", "small", "--valid", 4, "--nr_gpu", 1, "--max_steps", 0]
    assert "started afresh: critic" in command("train_dnagan", *flags, *more, "--run_dir", "run").err
    exported, started = arrays_of("small"), arrays_of("run")
    assert_same_arrays({key: started[key] for key in exported}, exported)
    assert not any(key.startswith("D/") for key in exported)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda text: text.replace(",1", ",0"), [], "Glasses has no positive row"),
        (lambda text: text.replace(",0", ",1"), [], "Glasses has no negative row"),
        (str, ["-a", "Glases"], "Did you mean Glasses?"),
        (lambda text: text + "\ngone.jpg,1", [], "line 14: there is no picture gone.jpg"),
        (lambda text: "<html><body>Quota exceeded", [], "labels.csv is an HTML page"),
        (str, ["--paired", "sample"], "file names"),
        (str, ["--image_shape", "20"], "multiples of 8"),
        (str, ["--second_ratio", "0.01"], "none of the code's 16 channels"),
        (str, ["--second_ratio", "1"], "background"),
        (str, ["--nhwc", "2", "16", "24", "3"], "--nhwc and --image_shape disagree"),
        (str, ["--init_from", "."], "no checkpoint in"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(command, photos, change, flags, message):
    (photos / "labels.csv").write_text(change((photos / "labels.csv").read_text()))
    assert message in command.refuses("train_genegan", *PHOTOS, *flags)


def test_mistakes_about_attributes(runs, command):
    assert "--data_dir" in command.refuses("train_genegan")
    assert "with -a" in command.refuses("train_dnagan", "--data", "sample")
    assert "do not fit" in command.refuses("train_dnagan", "-a", *"abcde")
    flags, folder = runs["genegan"]
    assert "--attribute is Hat" in command.refuses("train_genegan", *flags, "-a", "Hat", "--run_dir", folder)
    flags, folder = runs["dnagan"]
    assert "--attributes is" in command.refuses("train_dnagan", *flags, "-a", "0", "2", "--run_dir", folder)


@pytest.mark.parametrize("library", [genegan, dnagan])
@pytest.mark.slow
def test_the_library_trains_and_resumes(library, photos, tmp_path, capsys):
    config, nhwc = library.Config(), [2, 8, 16, 3]
    config.exp_dir, names = str(tmp_path / "log"), "Glasses" if library is genegan else ["Glasses"]
    for config.max_iter in (1, 3):
        with tf.Graph().as_default():
            model = library.Model(*[names][: library is dnagan], nhwc=nhwc, width=2)
            library.run(config, library.Dataset(names, str(photos), nhwc), model)
    assert re.findall(r"iter: (\d+)", capsys.readouterr().out) == ["000000", "000001", "000002"]
    assert len(list(Path(config.sample_img_dir).glob("iter_000000_*.jpg"))) == 2
    critic = [x for key, x in arrays_of(config.model_dir).items() if re.match(r"D.*(W|b|gamma|beta)$", key)]
    assert 0.0099 < max(float(np.abs(x).max()) for x in critic) <= 0.01
    with tf_gen.load(config.model_dir) as loaded:
        assert (loaded.step, loaded.config.attribute_names, loaded.config.size) == (3, ("Glasses",), (8, 16))


def test_the_originals_folder_layout_is_read(command, photos):
    rows = (photos / "labels.csv").read_text().replace(",0", " -1").replace(",1", "  1").splitlines()[1:]
    (photos / "labels.csv").unlink()
    shutil.copytree(photos, "celebA/data")
    shutil.copytree(photos, "celebA/align_5p")
    Path("celebA/list_attr_celeba.txt").write_text("\n".join(["12", "Smiling ", *rows]))
    config = Config.of(Config.explicit({"preset": "tiny", "attribute": "Smiling", "data_dir": "celebA"}))
    images = Data(config).open(config.data).split()
    assert images.shape == (32, 32, 3)
    assert dict(zip(images.names, images.attributes["Smiling"])) == {x[:-3]: int(x[-3:]) for x in rows}


@pytest.mark.slow
def test_the_librarys_paired_variant(photos, tmp_path):
    config, nhwc = genegan.Config(), [2, 8, 8, 3]
    config.exp_dir, config.max_iter = str(tmp_path / "log"), 1
    with tf.Graph().as_default():
        dataset = genegan.Dataset("Glasses", str(photos), nhwc, paired_dir=str(photos))
        genegan.run(config, dataset, genegan.Model(nhwc=nhwc, width=2, paired=True))
        batches = dataset.input()
        with tf_gen.MySession() as session:
            having, _, paired = session.run_once(batches)
    np.testing.assert_array_equal(paired, having)
    assert EventAccumulator(config.log_dir).Reload().Scalars("Ae_dst")[0].value > 0


@pytest.mark.parametrize(("own_labels", "of_Bx", "of_Ae"), [(False, [1, 1], [0, 0]), (True, [1, 0], [0, 1])])
def test_the_labels_under_which_a_swapped_image_is_scored(own_labels, of_Bx, of_Ae):
    """The first attribute moves from a picture that has both to one that has neither."""
    config, seen = dna_config.Config(attributes=("a", "b"), width=4), []

    class Watched(Networks):
        def critic(self, images, labels=None):
            seen.append(labels)
            return super().critic(images, labels)

    with tf.Graph().as_default(), tf.Session() as session:
        inputs = {f"{side}_{i}": tf.zeros([1, 16, 16, 3]) for side in ("Ax", "Be") for i in (0, 1)}
        inputs |= {
            f"label_{side}_{i}": tf.fill([1, 2], x) for side, x in (("Ax", 1.0), ("Be", 0.0)) for i in (0, 1)
        }
        dna_gan_losses(Watched(config, training=True), inputs, own_labels)
        assert [x[0].tolist() for x in session.run(seen[:4])] == [[1, 1], of_Bx, [0, 0], of_Ae]

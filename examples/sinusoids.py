"""What the two few-shot regressors share: their tasks, their layer, and a script that trains and plots."""

import argparse

import numpy as np
import tensorflow.compat.v1 as tf
from matplotlib.figure import Figure

import tf_gen

GRID = np.linspace(-5, 5, 200, dtype=np.float32)[:, None]
SHOTS, TOWERS, UNSEEN_TASKS = 10, 4, 50


def dense(x, name, width):
    with tf.variable_scope(name):
        kernel = tf.get_variable("kernel", [x.shape[-1], width])
        return x @ kernel + tf.get_variable("bias", [width], initializer=tf.zeros_initializer())


class Regressor:
    """One tower, and one task at a time. A subclass sets `prediction`, at `x_target`, and `loss`."""

    def __init__(self):
        self.x_context, self.y_context, self.x_target, self.y_target = (
            tf.placeholder(tf.float32, [None, 1]) for _ in range(4)
        )


def draw_task(random, shots, x_target):
    """A sinusoid of random amplitude and phase, under the names of a tower's placeholders."""
    amplitude, phase = random.uniform(0.1, 5), random.uniform(0, np.pi)
    x_context = random.uniform(-5, 5, (shots, 1))
    y_context, y_target = (amplitude * np.sin(x - phase) for x in (x_context, x_target))
    return {"x_context": x_context, "y_context": y_context, "x_target": x_target, "y_target": y_target}


def training_tasks(random, draw_sizes):
    """Endless: each step gives every tower a task of its own."""
    while True:
        sizes = [draw_sizes(random) for _ in range(TOWERS)]
        yield [draw_task(random, shots, random.uniform(-5, 5, (further, 1))) for shots, further in sizes]


def plot(path, title, tasks, before, after):
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    figure.suptitle(title)
    for axes, task, untrained, trained in zip(figure.subplots(1, 3, sharey=True), tasks, before, after):
        axes.plot(GRID, task["y_target"], color="0.75", linewidth=4, label="truth")
        axes.plot(GRID, untrained, ":", label="before training")
        axes.plot(GRID, trained, label="after")
        axes.plot(task["x_context"], task["y_context"], "k.", label="the ten points")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right")
    figure.savefig(path, dpi=80)


def main(name, tower_class, draw_sizes, argv=None):
    """Returns the mean squared error on unseen sinusoids, from ten points each, before and after training."""
    parser = argparse.ArgumentParser(description=tower_class.__doc__)
    parser.add_argument("--epochs", type=int, default=3, help="of 1000 steps each")
    parser.add_argument("--save_dir", default=f"runs/{name}", help="gets params.ckpt and fits.png")
    arguments = parser.parse_args(argv)
    random = np.random.default_rng(0)
    unseen = [draw_task(random, SHOTS, GRID) for _ in range(UNSEEN_TASKS)]

    with tf.Graph().as_default():
        tf.set_random_seed(0)
        make_tower = tf.make_template(name, tower_class)  # the towers share their variables
        towers = [make_tower() for _ in range(TOWERS)]
        variables = tf_gen.get_trainable_variables([name])
        for tower in towers:
            tower.grads = tf.gradients(tower.loss, variables)

        with tf_gen.MySession() as session:
            learner = tf_gen.TowerLearner(
                session,
                towers,
                train_set=training_tasks(random, draw_sizes),
                variables=variables,
                lr=0.001,
                device_type="cpu",
                save_dir=arguments.save_dir,
            )

            def fits():
                given = ("x_context", "y_context", "x_target")
                feeds = ({getattr(towers[0], key): task[key] for key in given} for task in unseen)
                return np.array([session.run_once(towers[0].prediction, feed_dict=feed) for feed in feeds])

            before = fits()
            learner.run(arguments.epochs)
            after = fits()

    errors = [float(np.mean((x - [task["y_target"] for task in unseen]) ** 2)) for x in (before, after)]
    print(
        f"Mean squared error on {len(unseen)} unseen sinusoids: {errors[0]:.3f} before, {errors[1]:.3f} after."
    )
    plot(f"{arguments.save_dir}/fits.png", name.replace("_", " "), unseen, before, after)
    return errors

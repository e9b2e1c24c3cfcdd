"""The two promises: released programs keep working, and released run folders keep opening.

`python -m tests.conformance.test_promises` adds today's names to the snapshot. Nothing is ever taken out of it.
"""

import configparser
import importlib
import inspect
import json
import pkgutil
import shutil
from pathlib import Path

import pytest

import tf_gen
import tf_gen.legacy
from tests.support import FAMILY, ROOT, log_of
from tf_gen.cli.flags import Parser, add_options
from tf_gen.cli.train import build_parser
from tf_gen.cli.verbs import VERBS

HERE = Path(__file__).parent
SNAPSHOT = HERE / "surface.json"
# Methods that our own modules call, and that neither the manual nor an original names.
INTERNAL = {
    "model of ": "__init__ clipped_samples complete compute count_attributes decode_floats domain in_chunks noise "
    "pieces posterior prepared random_codes sample_floats sample_scores score score_classifier set_weights "
    "statistics swap_pictures whole_pass build_networks variable_names "
    "codes networks new_flow tensor_methods score_meaning label_number "
    "lanes memory_of_lane has_gpus sampling_plan sampling_batch",
    "model of": "label_number",
    "Learner": "complete feed given pictures posterior scaled write_grids",
    "extend.Layers": "__init__",
    "extend.Randomness": "__init__",
    "extend.Family": "__init__",
    "extend.Config": "__init__ read_options",
    "Generator": "draw hide",
    "MySession": "debug_loop execute loop restore roll_back start_queues write_summaries",
}


def parameters(function):
    """Each parameter as `name`, `name=default`, or with a leading * if it cannot be given by position."""

    def text(parameter):
        plain = isinstance(parameter.default, int | float | str | tuple | list | type(None))
        default = (
            "" if parameter.default is parameter.empty else f"={parameter.default!r}" if plain else "=..."
        )
        return "*" * (parameter.kind >= parameter.VAR_POSITIONAL) + parameter.name + default

    return [text(parameter) for parameter in inspect.signature(function).parameters.values()]


def callables(title, item):
    if inspect.isfunction(item):
        yield title, parameters(item)
    elif inspect.isclass(item):
        yield title, []
        internal = " ".join(names for part, names in INTERNAL.items() if part in title).split()
        for name, member in inspect.getmembers(item, inspect.isfunction):
            public = name == "__init__" or not name.startswith("_")
            if public and name not in internal and member.__module__.startswith("tf_gen"):
                yield f"{title}.{name}", parameters(member)


def flags(parser):
    return [f"*{flag}" for flag in parser._option_string_actions]


def surface():
    found = {f"tf_gen.{name}": [] for name in tf_gen.__all__}
    public = {f"tf_gen.{name}": getattr(tf_gen, name) for name in tf_gen.__all__}
    for module in pkgutil.iter_modules(tf_gen.legacy.__path__, "tf_gen.legacy."):
        imported = importlib.import_module(module.name)
        for name in getattr(imported, "__all__", ()):
            found[f"{module.name}.{name}"] = []
            if getattr(imported, name) is not getattr(tf_gen, name, None):
                public[f"{module.name}.{name}"] = getattr(imported, name)
    for module in (tf_gen.extend, tf_gen.conformance):
        found.update({f"{module.__name__}.{name}": [] for name in module.__all__})
        public.update({f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__})
    public.update({f"model of {name}": family.model for name, family in FAMILY.items()})
    for title, item in public.items():
        found.update(callables(title, item))
    for family in FAMILY.values():
        found[family.trainer] = flags(build_parser(family))
        for verb, options in family.config.VERB_OPTIONS.items():
            parser = Parser(add_help=False)
            add_options(parser, options)
            found[f"tf_gen {verb} for {family.name}"] = flags(parser)
    for verb in VERBS:
        parser = Parser()
        importlib.import_module(f"tf_gen.cli.verbs.{verb}").add_arguments(parser)
        found[f"tf_gen {verb}"] = flags(parser)
    scripts = configparser.ConfigParser()
    scripts.read(ROOT / "setup.cfg")
    for line in scripts["options.entry_points"]["console_scripts"].strip().splitlines():
        name, _, target = line.partition(" = ")
        assert callable(pkgutil.resolve_name(target))
        found[f"entry point {name}"] = [target]
    return found


def test_the_released_surface_still_stands():
    """Parameters keep their places and defaults; new ones come after them, with a default."""
    today = surface()
    for title, released in json.loads(SNAPSHOT.read_text()).items():
        assert title in today
        by_position = [name for name in released if not name.startswith("*")]
        assert today[title][: len(by_position)] == by_position, title
        assert {name.lstrip("*") for name in released} <= {name.lstrip("*") for name in today[title]}, title
        assert all("=" in name or name.startswith("*") for name in today[title][len(by_position) :]), title


def test_the_snapshot_is_complete():
    assert surface().keys() <= json.loads(SNAPSHOT.read_text()).keys()


def test_a_run_folder_of_format_1_opens_scores_the_same_and_resumes(command):
    """It was written by `train_glow --preset tiny --ycond --weight_y 0.1 --max_steps 5`."""
    shutil.copytree(HERE / "format_1", "run")
    logged = log_of("run")[-1]["test_bits_per_dim"]
    assert command("tf_gen", "evaluate", "run", "--json").json()["bits_per_dim"] == pytest.approx(
        logged, abs=1e-5
    )
    command("train_glow", "--preset", "tiny", "--weight_y", 0.1, "--run_dir", "run", "--max_steps", 6)
    assert [line["step"] for line in log_of("run")] == [1, 2, 3, 4, 5, 6]


if __name__ == "__main__":
    released = json.loads(SNAPSHOT.read_text()) if SNAPSHOT.exists() else {}
    lines = (
        f" {json.dumps(title)}: {json.dumps(names)}" for title, names in {**released, **surface()}.items()
    )
    SNAPSHOT.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""Which folders of pictures are splits, which are classes, and which only hold other folders.

A name alone decides nothing, since `train` is also a vehicle. The names at one depth are judged together.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from tf_gen.data.layout.names import (
    HELD_OUT,
    MASK_WORDS,
    PICTURE_WORDS,
    SPARE_WORDS,
    is_holder,
    other_words,
    split_named,
    words,
)
from tf_gen.data.layout.report import AmbiguousError, ReadReport, either, listed
from tf_gen.data.options import BOTH, CLASS_LEVELS, CLASSES, INNER, OUTER, SPLITS

Parts = tuple[str, ...]
# The names at one depth, each with the names directly below it.
Level = Mapping[str, set[str]]
# Keras needs a class folder even for pictures without a label.
_NO_CLASS = "unknown"


@dataclass(frozen=True)
class Place:
    split: str | None
    class_name: str | None


def _without_masks(paths: Collection[Parts], where: str, report: ReadReport) -> list[Parts]:
    siblings = collections.defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            siblings[path[:depth]].add(name)
    masks = set()
    for parent, names in siblings.items():
        plain = [x for x in names if words(x) and not other_words(x)]
        owners = {split_named(x) for x in plain if split_named(x) or PICTURE_WORDS & set(words(x))}
        masks |= {
            (*parent, name)
            for name in names
            if other_words(name) and set(other_words(name)) <= MASK_WORDS and split_named(name) in owners
        }
    if masks:
        report.notes.append(
            f"{where}: {listed(sorted(map('/'.join, masks)))} seemed to hold masks, which were left out. "
            "--layout classes keeps them."
        )
    return [path for path in paths if not any(path[: end + 1] in masks for end in range(len(path)))]


def _plain_splits(named: Mapping[str, str]) -> set[str]:
    """The names that are plainly splits: `train2017`, or `seg_train` beside `seg_test`, but not `bullet_train`."""
    splits = collections.defaultdict(set)
    for name, split in named.items():
        splits[other_words(name)].add(split)
    return {name for name in named if not other_words(name) or len(splits[other_words(name)]) > 1}


def _are_splits(level: Level, named: Mapping[str, str]) -> bool | None:
    """Say whether the folders are splits, or give None if both answers are plausible."""
    plain = _plain_splits(named)
    kinds = {named[name] for name in plain}
    spare = {x for x in level if x not in named and (split_named(x) or SPARE_WORDS & set(words(x)))}
    others = level.keys() - plain - spare
    inside = {child for name in plain or named for child in level[name]}
    if len(set(map(split_named, inside)) - {None}) > 1 and all(map(split_named, inside)) and others:
        return False  # the splits lie one level down
    if not plain:
        is_mixed = len(set(named.values())) > 1 and others == named.keys()
        return (bool(set.intersection(*(level[name] for name in named))) or None) if is_mixed else False
    if not others:
        return len(kinds) > 1 or bool(spare)
    if len(kinds) > 1:
        return True if inside or others <= named.keys() else None
    if inside & others:
        return True
    are_nested = any(level[name] for name in others)
    if inside and not are_nested:
        return True if len(others) == 1 else None
    # Of all the words for a split, only this one is a common class.
    if len(others) > 1 and {name.lower() for name in plain} == {"train"}:
        return False
    return None


def _splits_at(level: Level, named: Mapping[str, str]) -> dict[str, tuple[str, str | None]]:
    """Give each name's split, and the class that it names as well, as `train_cats` does."""
    plain = _plain_splits(named)
    families = {other_words(name) for name in plain}
    chosen = {name for name in plain if not other_words(name)} or plain
    taken = {named[name] for name in chosen}
    found: dict[str, tuple[str, str | None]] = {x: ("extra", None) for x in level if split_named(x)}
    for name, split in named.items():
        if name in chosen and len(families) > 1 and other_words(name):
            found[name] = (split, "_".join(other_words(name)))
        elif name in chosen or split not in taken:
            found[name] = (split, None)
    return found


def _find_splits(
    paths: Collection[Parts], where: str, choice: str | None, report: ReadReport
) -> dict[Parts, tuple[str | None, Parts]]:
    """Each path's split, and the path without it."""
    # Holders are passed over, so that data/train and test lie at one depth.
    depths = {path: [i for i, name in enumerate(path) if not is_holder(name)] for path in paths}
    chosen: dict[str, tuple[str, str | None]] = {}
    chosen_depth = 0
    for depth in range(0 if choice == CLASSES else max(map(len, depths.values()))):
        level: dict[str, set[str]] = collections.defaultdict(set)
        for path, places in depths.items():
            if depth < len(places):
                level[path[places[depth]]].update(path[i] for i in places[depth + 1 : depth + 2])
        named = {name: split for name in level if (split := split_named(name)) not in (None, "extra")}
        if not named:
            continue
        if len(level) == 1:
            # One folder around everything is a split only if none lies deeper.
            ((name, split),) = named.items()
            if not chosen and split != HELD_OUT and (not other_words(name) or split_named(words(name)[-1])):
                chosen, chosen_depth = {name: (split, None)}, depth
            continue
        verdict = choice == SPLITS or _are_splits(level, named)
        if verdict is None:
            raise AmbiguousError(
                f"{where}: among the folders {listed(sorted(level))}, {listed(sorted(named))} could be splits or "
                "classes. Say which with --layout splits or --layout classes."
            )
        if verdict:
            chosen, chosen_depth = _splits_at(level, named), depth
            break
        if plain := sorted(_plain_splits(named)):
            report.understood.append(f"{listed(plain)} taken as a class (see --layout)")
    found: dict[Parts, tuple[str | None, Parts]] = {}
    for path, places in depths.items():
        found[path] = (None, path)
        if chosen_depth < len(places) and path[at := places[chosen_depth]] in chosen:
            split, group = chosen[path[at]]
            found[path] = (split, (*path[:at], *filter(None, [group]), *path[at + 1 :]))
    return found


def _shared_start(paths: Iterable[Parts]) -> Parts:
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths))
    return tuple(names[0] for names in shared)


def _find_classes(paths: Mapping[Parts, tuple[str | None, Parts]]) -> dict[Parts, str | None]:
    """Each path's class, which is the first folder in which the paths of its split differ."""
    by_split = collections.defaultdict(list)
    for split, rest in paths.values():
        by_split[split].append(rest)
    starts = {split: _shared_start(rests) for split, rests in by_split.items()}
    branches = {
        split: {rest[len(starts[split])] for rest in rests if rest != starts[split]}
        for split, rests in by_split.items()
    }
    around_all = len(_shared_start(starts.values()))

    def sole_class(split: str | None) -> str | None:
        """The class of a split that has only one."""
        known = {name for other, names in branches.items() if other != split for name in names}
        if not branches[split] & known and (shared := [x for x in starts[split][around_all:] if x in known]):
            return shared[0]
        if branches[split]:
            return None
        names = [
            name
            for name in starts[split][around_all if known else 0 :]
            if not is_holder(name)
            and name.lower() != _NO_CLASS
            and not (split and split_named(name) == split)
        ]
        return names[-1] if names else None

    sole = {split: sole_class(split) for split in by_split}
    return {
        path: sole[split] or next(iter(rest[len(starts[split]) :]), None)
        for path, (split, rest) in paths.items()
    }


def _inner_folder(folder: str, place: Place) -> str | None:
    """The folder directly below a class folder, passing over holders, splits and repeats."""
    below = folder.split("/")
    below = below[below.index(place.class_name) :] if place.class_name in below else []
    others = (x for x in below if x != place.class_name and not is_holder(x))
    return next((x for x in others if not place.split or split_named(x) != place.split), None)


def at_class_level(places: dict[str, Place], where: str, level: str | None) -> dict[str, Place]:
    """Choose between two levels of folders that could both be the classes."""
    inner = {folder: _inner_folder(folder, place) for folder, place in places.items()}
    pairs = sorted({(str(places[folder].class_name), name) for folder, name in inner.items() if name})
    # Initials, as in a/abbey and b/bay, only keep the folders small.
    are_initials = all(len(outer) <= 2 and name.lower().startswith(outer.lower()) for outer, name in pairs)
    has_branches = len(pairs) > len(dict(pairs))
    if level is None and (has_branches or (are_initials and all(x.isalpha() for x, _ in pairs))):
        if not are_initials:
            raise AmbiguousError(
                f"{where}: in {listed(list(map('/'.join, pairs)), 3)}, either level could be the classes. Choose "
                f"with {either('--layout', (f'classes={x}' for x in CLASS_LEVELS))}."
            )
        level = INNER
    if level in (None, OUTER):
        return places
    names = {
        folder: f"{places[folder].class_name}/{name}" if level == BOTH else name
        for folder, name in inner.items()
        if name
    }
    return {folder: Place(x.split, names.get(folder, x.class_name)) for folder, x in places.items()}


def place_folders(
    folders: Iterable[str], where: str, choice: str | None, report: ReadReport
) -> dict[str, Place]:
    """The split and the class of each folder of pictures. Folders that should not be read are absent."""
    paths: Collection[Parts] = [tuple(folder.split("/")) if folder else () for folder in folders]
    paths = paths if choice == CLASSES else _without_masks(paths, where, report)
    splits = _find_splits(paths, where, choice, report)
    if any(split == "train" for split, _ in splits.values()):
        if outside := sorted("/".join(path) or "." for path, (split, _) in splits.items() if split is None):
            report.notes.append(
                f"{where}: the pictures in {listed(outside)} are in no split; they count as extra."
            )
        splits = {path: (split or "extra", rest) for path, (split, rest) in splits.items()}
    # Folders beside the splits may use their classes, but add none.
    classes = _find_classes({path: place for path, place in splits.items() if place[0] != "extra"})
    known = set(classes.values())
    return {
        "/".join(path): Place(split, classes.get(path, next((x for x in rest if x in known), None)))
        for path, (split, rest) in splits.items()
    }

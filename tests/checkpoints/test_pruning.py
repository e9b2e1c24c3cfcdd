"""Pruning many checkpoints."""

from pathlib import Path

from tf_gen.checkpoints.folder import RunFolder


def test_pruning_lists_the_folder_as_often_for_many_checkpoints_as_for_few(tmp_path, monkeypatch):
    listings, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: listings.append(path) or iterdir(path))
    folders = {count: tmp_path / str(count) / "checkpoints" for count in (5, 50)}
    for count, folder in folders.items():
        folder.mkdir(parents=True)
        for step in range(count):
            for suffix in ("index", "data-00000-of-00001"):
                (folder / f"step-{step:08d}.{suffix}").touch()
        RunFolder(folder.parent).prune(2, {1})
        assert sorted(int(x.name[5:13]) for x in iterdir(folder)) == sorted([1, count - 2, count - 1] * 2)
    assert listings.count(folders[5]) == listings.count(folders[50]) > 0

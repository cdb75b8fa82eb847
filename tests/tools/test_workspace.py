from pathlib import Path

import pytest

from outlast.errors import ConfigError, InvalidRequest
from outlast.tools.workspace import refuse_if_exposed, workspace_for


def test_a_plain_key_names_its_folder(tmp_path: Path) -> None:
    assert workspace_for(None, "ann-2", None, tmp_path) == tmp_path / "workspaces/ann-2"
    assert workspace_for(f"{tmp_path}/{{x}}/{{session}}", "ann", None, Path()) == tmp_path / "{x}/ann"


def test_every_key_gets_one_folder_of_its_own(tmp_path: Path) -> None:
    keys = [
        ".",
        "..",
        "../x",
        "/etc",
        "a/b",
        "a-b",
        "a b",
        "ann",
        "Ann",
        "ANN",
        "账" * 200,
        "x" * 200,
        "x" * 199,
    ]
    keys.append(workspace_for(None, "a/b", None, tmp_path).name)
    folders = [workspace_for(None, key, None, tmp_path) for key in keys]
    assert {folder.parent for folder in folders} == {tmp_path / "workspaces"}
    assert len({folder.name.lower() for folder in folders}) == len(keys)
    assert max(len(folder.name.encode()) for folder in folders) < 100


def test_a_request_may_name_only_a_folder_inside(tmp_path: Path) -> None:
    own = tmp_path / "own"
    own.mkdir()
    (own / "link").symlink_to(tmp_path)
    for requested in ("sub", str(own / "sub")):
        assert workspace_for(str(own), "ann", requested, tmp_path) == own / "sub"
    for requested in ("..", "link", f"{own}-other", "a\0b"):
        with pytest.raises(InvalidRequest, match="not inside"):
            workspace_for(str(own), "ann", requested, tmp_path)


def test_a_workspace_with_a_private_file_is_refused(tmp_path: Path) -> None:
    own = tmp_path / "own"
    own.mkdir()
    (own / "leads-out").symlink_to(tmp_path / "key")
    (tmp_path / "leads-in").symlink_to(own / "key")
    refuse_if_exposed(own, [tmp_path / "key", tmp_path / "own-key"])
    for private in (own / "deep/store.db", own / "leads-out", tmp_path / "leads-in"):
        with pytest.raises(ConfigError, match=private.name):
            refuse_if_exposed(own, [private])

import resource
import subprocess

import pytest

from bridge.hosts.dsh.patch import HEADER
from bridge.hosts.dsh.setup import BACKEND_ROW, PLUGIN, SETUP
from bridge.install import install, state_of, uninstall
from jev_transform.errors import InputError
from tests.paths import WORKER

OWN = "# Mine.\n- id: hmr\n  disabled: !!js process.env.CI # not in CI\n"
FORMS = {
    "empty list": "# Mine.\n[]\n",
    "only the list": "[]",
    "commented list": "[] # None yet.\n",
    "patches": OWN,
    "document start": f"---\n{OWN}",
    "crlf": OWN.replace("\n", "\r\n"),
    "byte-order mark": f"\ufeff{OWN}",
    "no final newline": OWN.rstrip(),
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DSH_HOME", str(tmp_path / "my dsh"))
    (tmp_path / "my dsh").mkdir()
    return tmp_path / "my dsh"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def patch_lists(home):
    return {path.parent.name: path.read_bytes().decode() for path in home.glob("**/cordis.patch.yml")}


@pytest.mark.parametrize("own", FORMS.values(), ids=FORMS)
def test_installing_twice_adds_each_row_once_and_uninstalling_gives_back_the_same_bytes(home, own):
    write(home / "profiles/mine/package.json", "{}")
    for folder in (home, home / "profiles/mine"):
        write(folder / "cordis.patch.yml", own)
    before = patch_lists(home)
    install(SETUP, None)
    plain = patch_lists(home)
    install(SETUP, None, backend=True)
    install(SETUP, None, backend=True)
    assert {name: text.count("- insert:") for name, text in patch_lists(home).items()} == {
        "my dsh": 2,
        "mine": 1,
        "headless": 1,
        "web": 1,
    }
    assert (home / PLUGIN).as_uri() in plain["mine"] and not SETUP.faults(None)

    install(SETUP, None)
    assert patch_lists(home) == plain
    install(SETUP, None, backend=True)
    uninstall(SETUP, None)
    assert patch_lists(home) == before


def test_the_first_releases_row_is_replaced_and_all_that_we_made_is_removed_again(home):
    write(home / "cordis.patch.yml", f"{OWN}- insert: [{{id: jev-compaction, name: ./{PLUGIN}}}]\n")
    install(SETUP, None)
    assert patch_lists(home)["my dsh"].count(PLUGIN) == 1 and "web" in patch_lists(home)

    uninstall(SETUP, None)
    assert patch_lists(home) == {"my dsh": OWN}
    assert not (home / "profiles").exists() and not (home / "plugins/jev-compaction").exists()


def test_a_saved_config_stays_and_comes_after_the_row_of_a_new_install(home):
    install(SETUP, None)
    path = home / "profiles/web/cordis.patch.yml"
    saved = f"- id: jev-compaction\n  name: {(home / PLUGIN).as_uri()}\n  config:\n    mode: room\n"
    write(path, path.read_text() + saved)
    installed = path.read_text()
    uninstall(SETUP, None)
    assert path.read_text().endswith(saved) and "insert" not in path.read_text()

    install(SETUP, None)
    assert path.read_text() == installed


def test_a_patch_list_that_a_row_cannot_be_added_to_is_left_alone_with_what_to_paste(home):
    write(home / "cordis.patch.yml", own := "[{id: hmr, disabled: true}]\n")
    with pytest.raises(InputError, match="Add this item") as refusal:
        install(SETUP, None)

    assert patch_lists(home)["my dsh"] == own and PLUGIN in patch_lists(home)["web"]
    assert "no row that loads the plugin" in SETUP.faults(None)[0]

    item = str(refusal.value).rpartition("its list: ")[2]
    assert "\n" not in item
    write(home / "cordis.patch.yml", f"[{item}, {own[1:]}")
    install(SETUP, None)
    assert not SETUP.faults(None)


@pytest.mark.parametrize("own", ["", OWN, HEADER + "[]\n"])
def test_a_linked_patch_list_stays_a_link(home, tmp_path, own):
    write(target := tmp_path / "dotfiles" / "patches.yml", own)
    (home / "cordis.patch.yml").symlink_to(target)
    install(SETUP, None)
    assert PLUGIN in target.read_text()

    uninstall(SETUP, None)
    assert (home / "cordis.patch.yml").is_symlink() and target.read_text() == (own or "[]\n")


def test_a_list_of_only_comments_keeps_its_line_ends(home):
    write(home / "cordis.patch.yml", "# Mine.\r\n")
    install(SETUP, None)
    assert "\n" not in patch_lists(home)["my dsh"].replace("\r\n", "")


def test_a_full_disk_leaves_the_users_patches_whole(home):
    write(home / "cordis.patch.yml", OWN * 40)
    install(SETUP, None)
    before = patch_lists(home)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (512, 512))

    done = subprocess.run([WORKER, "uninstall", "dsh"], capture_output=True, text=True, preexec_fn=fill_the_disk)
    assert done.returncode == 1 and "cordis.patch.yml is left as it is: File too large" in done.stderr
    assert patch_lists(home) == before and state_of(SETUP, None) == "current" and not list(home.glob(".*"))


@pytest.mark.parametrize("module", [f"./{PLUGIN}", BACKEND_ROW.module])
def test_the_files_stay_while_a_row_of_the_users_own_loads_one(home, module):
    write(home / "cordis.patch.yml", f"- insert:\n    - id: mine\n\n      # Why not.\n      name: {module}\n")
    install(SETUP, None, backend=True)
    assert patch_lists(home)["my dsh"].count(module) == 1
    with pytest.raises(InputError, match="Remove it"):
        uninstall(SETUP, None)

    assert state_of(SETUP, None) == "current"


def test_rows_follow_a_home_that_has_moved(home, monkeypatch):
    install(SETUP, None)
    moved = home.rename(home.with_name("moved"))
    monkeypatch.setenv("DSH_HOME", str(moved))
    assert len(SETUP.faults(None)) == 2

    install(SETUP, None)
    assert not SETUP.faults(None) and patch_lists(moved)["web"].count("- insert:") == 1


def test_there_is_no_install_for_one_project(home, tmp_path):
    with pytest.raises(InputError, match="without --project"):
        install(SETUP, tmp_path)
    assert uninstall(SETUP, tmp_path) == []

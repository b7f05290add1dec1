import hashlib
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import run_command, write_folders
from PIL import Image

import xplain_i2i as xi
from xplain_i2i.data import downloads
from xplain_i2i.demo import tour
from xplain_i2i.demo.material import blood_material


@pytest.fixture
def served(train, tmp_path, monkeypatch):
    """A file laid out like BloodMNIST, on a loopback server."""
    (path := tmp_path / "served" / "blood.npz").parent.mkdir()
    images, labels = (np.stack(list(train[:40])) * 255).astype(np.uint8), np.arange(40)[:, None] % 8
    np.savez(path, train_images=images[:32], train_labels=labels[:32], test_images=images[32:], test_labels=labels[32:])
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads.pooch, "os_cache", lambda _: tmp_path / "cache")
        monkeypatch.setattr(downloads, "BLOODMNIST_URL", f"http://127.0.0.1:{server.server_port}/blood.npz?download=1")
        monkeypatch.setattr(downloads, "BLOODMNIST_MD5", hashlib.md5(path.read_bytes()).hexdigest())
        yield path
        server.shutdown()


def test_the_tour_tells_its_story_even_offline(tmp_path, monkeypatch):
    def unreachable(name, hint):
        raise xi.XplainError(f"Could not load or download {name}.")

    monkeypatch.setattr(tour, "open_timm", unreachable)
    assert run_command("demo", "--out", tmp_path, "--minutes", 0.05) == 0
    page = (tmp_path / "index.html").read_text()
    without_pictures = re.sub(r"data:image/\w+;base64,[\w+/=]+", "", page)
    assert not re.search(r"""https?:|(src|href)=["'][^"'#]""", without_pictures)
    assert "could not be downloaded" in page and Image.open(tmp_path / "why.png").width > 500

    before, after = (int(share) for share in re.findall(r"It gets (\d+)% of", page)[:2])
    assert before < 75 and after > before + 15
    assert re.search(r"2\. The reasons\. [^<]*relies on the corners", page)
    assert "3. The audit. The model uses vignetting." in page and "no longer flags that" in page


def test_the_tour_on_your_own_folder(train, tmp_path):
    write_folders(train[:21], tmp_path / "mine" / "train")
    write_folders(train[21:27], tmp_path / "mine" / "test")
    (tmp_path / "mine" / "train" / "nevus" / "broken.png").write_text("no image")
    options = "--preset", "tiny", "--minutes", 0.02, "--out", tmp_path / "out"
    assert run_command("demo", "--data", tmp_path / "mine", *options) == 0
    page = (tmp_path / "out" / "index.html").read_text()
    assert "22 images of 3 classes" in page and "Exemplars" in page and "3. The audit" in page
    assert "different data" in run_command("demo", "--data", write_folders(train[30:51], tmp_path / "other"), *options)
    assert (tmp_path / "out" / "index.html").read_text() == page


def test_too_few_images_for_a_tour_are_refused_before_any_fit(train, tmp_path):
    assert "more images" in run_command(
        "demo", "--data", write_folders(train[:6], tmp_path / "few"), "--out", tmp_path / "out"
    )
    assert not (tmp_path / "out").exists()


def test_bloodmnist_is_downloaded_once_with_a_progress_bar(served, capsys):
    given = blood_material()
    assert (len(given.train), len(given.test), given.train.labels[7]) == (32, 8, "platelet")
    assert "100%" in capsys.readouterr().err
    served.unlink()
    assert len(xi.bloodmnist("test")) == 8


def test_a_bad_download_is_an_error_and_is_not_kept(served, tmp_path):
    served.write_bytes(served.read_bytes()[:-5])
    assert "checksum" in run_command("demo", "--data", "bloodmnist", "--out", tmp_path / "out")
    served.unlink()
    assert "Could not download" in run_command("demo", "--data", "bloodmnist", "--out", tmp_path / "out")
    assert not list((tmp_path / "cache").iterdir()) and not (tmp_path / "out").exists()

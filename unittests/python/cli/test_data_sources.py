import functools
import gzip
import hashlib
import http.server
import os
import shutil
import subprocess
import threading

import pytest

from oarlock.dataset import _debian as debian
from oarlock.dataset import _fashion_source as fashion_mnist

LABELS = "t10k-labels-idx1-ubyte.gz"


@pytest.fixture(autouse=True)
def checksums(monkeypatch, contents):
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    monkeypatch.setattr(fashion_mnist, "SHA256", sums)


@pytest.fixture
def requests(monkeypatch, folder):
    """Serves the folder as the publisher, and lists what was asked for."""
    paths = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            paths.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fashion_mnist, "PUBLISHER", f"http://127.0.0.1:{server.server_port}")
        yield paths
        server.shutdown()
        thread.join()


def find(offline=False):
    lines = []
    return fashion_mnist.find(lines.append, offline=offline), "\n".join(lines)


def test_an_installed_package_comes_first(monkeypatch, folder, requests):
    monkeypatch.setattr(fashion_mnist, "INSTALLED", folder)
    assert len(find()[0].train) == 21
    assert requests == []


def test_a_download_is_cached(requests):
    assert find(offline=True)[0] is None
    assert requests == []
    assert len(find()[0].train) == len(find()[0].train) == 21
    assert len(requests) == 4


def test_a_damaged_cache_is_reported_and_replaced(requests):
    find()
    (fashion_mnist.cache_folder() / LABELS).write_bytes(b"\x1f\x8b")
    data, report = find()
    assert len(data.test) == 10
    assert f"{LABELS}: expected a whole gzip stream" in report
    assert find(offline=True)[0] is not None


def test_a_cache_that_cannot_be_written_costs_no_data(tmp_path, requests):
    (tmp_path / "cache").write_text("a file")
    data, report = find()
    assert len(data.train) == 21
    assert "could not be cached" in report


def test_other_content_is_refused_and_not_cached(folder, idx_bytes, requests):
    (folder / LABELS).write_bytes(gzip.compress(idx_bytes([0] * 10)))
    data, report = find()
    assert data is None
    assert f"{LABELS}: expected content with SHA-256" in report
    assert not fashion_mnist.cache_folder().exists()


def test_a_failed_download_is_named(folder, requests):
    (folder / LABELS).unlink()
    data, report = find()
    assert data is None
    assert f"{LABELS}: HTTP Error 404" in report


@pytest.mark.skipif(not shutil.which("dpkg-scanpackages"), reason="needs Debian's packaging tools")
def test_debians_package_is_unpacked_although_apt_has_no_lists(monkeypatch, tmp_path, folder):
    tree, archive, system = tmp_path / "tree", tmp_path / "archive", tmp_path / "system"
    shutil.copytree(folder, tree / "usr/share/datasets/fashion-mnist")
    for made in (tree / "DEBIAN", archive, system / "lists", system / "parts"):
        made.mkdir(0o755, parents=True)
    (tree / "DEBIAN/control").write_text(
        "Package: dataset-fashion-mnist\nVersion: 1\nArchitecture: all\n"
    )
    subprocess.run(["dpkg-deb", "--build", tree, archive], check=True, capture_output=True)
    index = subprocess.run(["dpkg-scanpackages", "."], cwd=archive, check=True, capture_output=True)
    (archive / "Packages").write_bytes(index.stdout)
    (system / "sources.list").write_text(f"deb [trusted=yes] copy:{archive} ./\n")
    (system / "apt.conf").write_text(
        f'Dir::Etc "{system}"; Dir::Etc::Parts "parts"; Dir::Etc::SourceParts "parts";\n'
        f'Dir::Etc::Main "none"; Dir::State::Lists "{system}/lists"; Dir::Cache "{system}";\n'
        f'APT::Update::Post-Invoke {{ "touch {system}/hook-ran"; }};\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(system / "apt.conf"))
    monkeypatch.setattr(fashion_mnist, "debian", debian)

    data, report = find()
    assert "failed" not in report
    assert len(data.train) == 21
    assert os.listdir(system / "lists") == []
    assert not (system / "hook-ran").exists()
    with pytest.raises(OSError, match=r"apt-get ended with status 100: .*absent"):
        debian.unpack_package("absent", tmp_path / "target")


def test_a_system_without_apt_is_told_apart(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="no apt-get"):
        debian.unpack_package("any", tmp_path)

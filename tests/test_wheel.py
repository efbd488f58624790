"""The other tests run from the source, so they would not notice a file that an installation lacks."""

import shutil
import subprocess
import sys
import zipfile

import pytest

BUILD = "from setuptools import build_meta; build_meta.build_wheel('dist')"


@pytest.mark.slow
def test_a_wheel_holds_every_file_of_the_package(request, tmp_path):
    pytest.importorskip("setuptools", minversion="70.1", reason="older ones need another package for wheels")
    root, package = request.config.rootpath, tmp_path / "stforecast"
    shutil.copytree(root / package.name, package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in "setup.cfg", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(root / name, tmp_path)
    files = {file.relative_to(tmp_path).as_posix() for file in package.rglob("*") if file.is_file()}
    subprocess.run([sys.executable, "-c", BUILD], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        assert files - set(archive.namelist()) == set()
    assert "stforecast/serving/dashboard/page/main.js" in files

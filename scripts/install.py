"""Installs the program with every library that it needs but glibc's, so that the folder runs wherever it is put.

Usage: install.py PROGRAM PREFIX, inside the environment that built it. CMake's own rules would pad the search path of
the program in the build folder with empty entries, which make it load libraries from the working directory.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
ENVIRONMENT = Path(sys.prefix).resolve()
# These are compiled into the program, so no file of theirs is installed.
HEADER_ONLY = {"cli11", "cpp-httplib", "nlohmann_json"}
XGRAMMAR_LICENCE = ENVIRONMENT / "share/licenses/xgrammar"


def libraries_of(program: Path) -> list[Path]:
    """Those that come from the environment."""
    listing = subprocess.run(
        ["ldd", program], env={"PATH": os.environ["PATH"]}, check=True, capture_output=True, text=True
    ).stdout
    paths = map(Path, re.findall(r"=> (/.*) \(0x", listing))
    return [path for path in paths if path.resolve().is_relative_to(ENVIRONMENT)]


def place(source: Path, target: Path) -> None:
    """Makes a new file, since a running server has the old one mapped."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target)


def packages_of(libraries: set[str]) -> list[dict[str, Any]]:
    records = [json.loads(path.read_text()) for path in sorted((ENVIRONMENT / "conda-meta").glob("*.json"))]
    wanted = {f"lib/{name}" for name in libraries} | {"ssl/cacert.pem"}
    return [record for record in records if record["name"] in HEADER_ONLY or wanted & set(record["files"])]


def copy_licences(packages: list[dict[str, Any]], folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    texts = {package["name"]: Path(package.get("extracted_package_dir", "")) / "info/licenses" for package in packages}
    for name, source in {**texts, "xgrammar": XGRAMMAR_LICENCE}.items():
        if source.is_dir():
            shutil.copytree(source, folder / name)
    rows = [f"{package['name']} {package['version']}: {package.get('license')}\n" for package in packages]
    heading = "Gallop holds XGrammar (Apache-2.0), and these packages of conda-forge, which has their sources:\n\n"
    (folder / "README").write_text(heading + "".join(rows))


def main(program: Path, prefix: Path) -> None:
    installed, shared = prefix / "bin/gallop", prefix / "share/gallop"
    libraries = libraries_of(program)
    for library in libraries:
        place(library, prefix / "lib/gallop" / library.name)
    place(program, installed)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/gallop", installed], check=True)

    for file in (ROOT / "LICENSE", ROOT / "README.md", ENVIRONMENT / "ssl/cacert.pem"):
        place(file, shared / file.name)
    shutil.copytree(ROOT / "docs", shared / "docs", dirs_exist_ok=True)
    copy_licences(packages_of({library.name for library in libraries}), shared / "licences")
    print(f"installed {installed}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

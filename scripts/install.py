"""Installs the program with every library that it needs but the system's, so that the folder runs wherever it is put.

Run it inside the environment that built the program. CMake's own rules would pad the search path of the program in the
build folder with empty entries, which make it load libraries from the working directory.
"""

import argparse
import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from binaries import System, system_of

ROOT = Path(__file__).parents[1]
ENVIRONMENT = Path(sys.prefix).resolve()
CERTIFICATES = ENVIRONMENT / "ssl/cacert.pem"
# On some system or on all, these are compiled into the program, or built from source.
BUILT_IN = {"cli11", "cpp-httplib", "fmt", "libhwy", "libutf8proc", "llama.cpp", "nlohmann_json", "spdlog"}
# Gallop has no use for ggml's BLAS device, and MKL, which it needs, is large and not free software. conda-forge's ggml
# always loads that library, so it gets one that has no device.
NO_BLAS = "void* ggml_backend_blas_reg(void) { return 0; }"

Package = dict[str, Any]


def place(source: Path, target: Path) -> None:
    """Makes a new file, since a running server has the old one mapped."""
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target)


def place_libraries(system: System, program: Path, search_path: list[Path], folder: Path) -> list[Path]:
    """Returns those that it copied."""
    folder.mkdir(parents=True, exist_ok=True)
    copied = []
    names = system.needs(program)
    for name in names:
        library = next((each / name for each in search_path if (each / name).exists()), None)
        if library is None:
            continue
        needs = system.needs(library)
        if "ggml-blas" in name and any("mkl" in need for need in needs):
            (folder / name).unlink(missing_ok=True)
            command = [system.compiler, "-shared", "-fPIC", "-x", "c", "-", "-o", folder / name]
            subprocess.run(command, input=NO_BLAS, text=True, check=True)
        else:
            place(library, folder / name)
            copied.append(library)
            names += [need for need in needs if need not in names]
    return copied


@functools.cache
def packages_in(environment: Path) -> list[Package]:
    return [json.loads(record.read_text()) for record in (environment / "conda-meta").glob("*.json")]


def packages_with(file: Path) -> list[Package]:
    file = file.resolve()
    return [
        package
        for folder in file.parents
        for package in packages_in(folder)
        if file.relative_to(folder).as_posix() in package["files"]
    ]


def place_licences(files: list[Path], folder: Path) -> None:
    bundled = {package["name"]: package for file in files for package in packages_with(file)}
    packages = {package["name"]: package for package in packages_in(ENVIRONMENT) if package["name"] in BUILT_IN}
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("xgrammar", "gcc-libs"):
        if (texts := ENVIRONMENT / "share/licenses" / name).is_dir():
            shutil.copytree(texts, folder / name)
    rows = ["Gallop holds XGrammar (Apache-2.0), and these packages of conda-forge, which has their sources:\n"]
    for name, package in sorted((packages | bundled).items()):
        version = f" {package['version']}" if name in bundled else ""
        rows.append(f"{name}{version}: {package.get('license')}")
        texts = Path(package.get("extracted_package_dir", "")) / "info/licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / name)
    (folder / "README").write_text("\n".join(rows) + "\n")


def install(program: Path, prefix: Path, preferred: list[Path]) -> None:
    system = system_of(program)
    installed, shared = prefix / "bin" / program.name, prefix / "share/gallop"
    search_path = preferred + system.search_path(program)
    libraries = place_libraries(system, program, search_path, prefix / system.library_folder)
    place(program, installed)
    system.relink(installed)

    for file in (ROOT / "LICENSE", ROOT / "README.md", CERTIFICATES):
        place(file, shared / file.name)
    shutil.copytree(ROOT / "docs", shared / "docs", dirs_exist_ok=True)
    place_licences([*libraries, CERTIFICATES], shared / "licences")
    print(f"installed {installed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--libraries", type=Path, action="append", default=[], help="a folder to take them from first")
    parser.add_argument("--archive", choices=["gztar", "zip"], help="empty the prefix first, and pack it at the end")
    args = parser.parse_args()
    if args.archive:
        shutil.rmtree(args.prefix, ignore_errors=True)
    install(args.program, args.prefix, args.libraries)
    if args.archive:
        parent, name = args.prefix.parent, args.prefix.name
        print("packed", shutil.make_archive(str(args.prefix), args.archive, parent, name, owner="root", group="root"))


if __name__ == "__main__":
    main()

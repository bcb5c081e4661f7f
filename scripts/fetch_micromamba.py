"""Installs conda-forge's micromamba into the folder given. install-env runs it on the machine's own Python."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def fetch(prefix: str) -> None:
    packages = await solve(["conda-forge"], ["micromamba >=2"], virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(fetch(sys.argv[1]))

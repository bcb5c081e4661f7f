"""How each system's programs name and find their libraries."""

import re
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path

CROSS = Path(__file__).parents[1] / ".cache/windows"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


class System(ABC):
    compiler: str | Path = "cc"
    library_folder = "lib/gallop"  # Below the prefix of an installed copy.

    @abstractmethod
    def needs(self, binary: Path) -> list[str]:
        """The file names of the libraries that it loads."""

    @abstractmethod
    def search_path(self, program: Path) -> list[Path]:
        """Where a program in its build folder finds the libraries that are not the system's."""

    @abstractmethod
    def relink(self, program: Path) -> None:
        """Makes an installed program look in `library_folder` instead."""


class Linux(System):
    def needs(self, binary: Path) -> list[str]:
        return output_of("patchelf", "--print-needed", binary).split()

    def search_path(self, program: Path) -> list[Path]:
        return [Path(folder) for folder in output_of("patchelf", "--print-rpath", program).strip().split(":")]

    def relink(self, program: Path) -> None:
        output_of("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{self.library_folder}", program)


class MacOs(System):
    def needs(self, binary: Path) -> list[str]:
        return re.findall(r"^\t@rpath/(\S+)", output_of("otool", "-L", binary), re.MULTILINE)

    def search_path(self, program: Path) -> list[Path]:
        return [Path(folder) for folder in re.findall(r" path (.*) \(offset", output_of("otool", "-l", program))]

    def relink(self, program: Path) -> None:
        for folder in self.search_path(program):
            output_of("install_name_tool", "-delete_rpath", folder, program)
        output_of("install_name_tool", "-add_rpath", f"@executable_path/../{self.library_folder}", program)
        # Apple's processors run no program that was changed after it was signed.
        output_of("/usr/bin/codesign", "--force", "--sign", "-", program)


class Windows(System):
    compiler = CROSS / "tools/bin/x86_64-w64-mingw32-gcc"
    library_folder = "bin"

    def needs(self, binary: Path) -> list[str]:
        listing = output_of(CROSS / "tools/bin/x86_64-w64-mingw32-objdump", "-p", binary)
        names = re.findall(r"dll name: (\S+)", listing.lower())
        # conda-forge has copies of these parts of Windows.
        return [name for name in names if not name.startswith(("api-ms-", "ucrtbase"))]

    def search_path(self, program: Path) -> list[Path]:
        return [program.parent, CROSS / "libraries/Library/bin", CROSS / "tools/x86_64-w64-mingw32/lib"]

    def relink(self, program: Path) -> None:
        """Windows looks beside the program."""


def system_of(program: Path) -> System:
    with program.open("rb") as file:
        magic = file.read(2)
    return Linux() if magic == b"\x7fE" else Windows() if magic == b"MZ" else MacOs()

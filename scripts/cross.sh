# What the cross builds share. A script sets `platform`, then sources this from the root of the checkout.

PATH=$PATH:$PWD/.cache/bootstrap/micromamba/bin
tools=$PWD/.cache/$platform/tools
libraries=$PWD/.cache/$platform/libraries
sources=$PWD/.cache/$platform/sources
build=build/$platform

# create FOLDER PACKAGE... makes an environment of conda-forge's packages, unless it has been made of the same.
create() {
  local folder=$1
  shift
  [[ -f $folder/.packages && $(<"$folder/.packages") == "$*" ]] && return
  rm -rf "$folder"
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$folder" "$@"
  echo "$*" >"$folder/.packages"
}

# unpack PACKAGE VERSION [FOLDER] puts a source package from PyPI, or a folder of it, into $sources.
unpack() {
  local package=$1 version=$2 member=$1-$2${3:+/$3}
  local archive=.cache/$package-$version.tar.gz slashes=${member//[^\/]/}
  [[ -d $sources/${member##*/} ]] && return
  [[ -f $archive ]] || scripts/env pip download --quiet --no-deps --no-binary "$package" --dest .cache "$package==$version"
  mkdir -p "$sources"
  tar -xzf "$archive" -C "$sources" --strip-components=${#slashes} "$member"
}

# cross_build PROJECT SYSTEM PROCESSOR TRIPLE [TARGET...] builds a CMake project in $build.
cross_build() {
  local project=$1 system=$2 processor=$3 compilers=$tools/bin/$4
  shift 4
  scripts/env cmake -S "$project" -B "$build" -G Ninja --log-level=WARNING -DLIBRARIES="$libraries" -DSOURCES="$sources" \
    -DCMAKE_SYSTEM_NAME="$system" -DCMAKE_SYSTEM_PROCESSOR="$processor" -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache \
    -DCMAKE_C_COMPILER="$compilers-gcc" -DCMAKE_CXX_COMPILER="$compilers-g++"
  scripts/env cmake --build "$build" --target "${@:-all}"
}

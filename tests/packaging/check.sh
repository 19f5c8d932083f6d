#!/usr/bin/env bash
# Builds and runs a consumer outside the checkout: check.sh WAY [ARGUMENTS]
#   installed BUILD   find_package and pkg-config, after the installation has moved
#   archive BUILD     the same from CPack's archive, and the examples as a project of their own
#   symbols BUILD     the exported names are those of exported_symbols.txt
#   fetched           FetchContent of the last commit
#   pip PYTHON        pip install of the last commit from a git URL, and from its wheel
set -euo pipefail
here=$(realpath "$(dirname "$0")")
root=$(realpath "$here/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# build SOURCE [CMAKE ARGUMENTS]
build() {
  cp -r "$1" "$scratch/source"
  # shellcheck disable=SC2086
  cmake -S "$scratch/source" -B "$scratch/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release "${@:2}" ${PHI_CMAKE_ARGS:-}
  cmake --build "$scratch/build" --parallel "$(nproc)"
}

use_prefix() {
  local prefix=$scratch/moved
  mv "$1" "$prefix"
  if grep -rlE "#include <(Eigen|cuda|cudnn)|$root" "$prefix/include" "$prefix"/lib*/{cmake,pkgconfig}; then
    echo "these files need more than the installation" >&2 && exit 1
  fi
  build "$here/consumer" "-DCMAKE_PREFIX_PATH=$prefix"
  "$scratch/build/application"

  export PKG_CONFIG_PATH=$(echo "$prefix"/lib*/pkgconfig)
  # shellcheck disable=SC2046
  "${CC:-gcc}" -std=c99 -pedantic-errors "$root/examples/plain.c" $(pkg-config --cflags --libs phi) \
    "-Wl,-rpath,$(pkg-config --variable=libdir phi)" -o "$scratch/plain"
  "$scratch/plain" | grep -F 'means: 0.25 1.25 2.75 7'
  "$prefix/bin/phi-ops" --version
}

case $1 in
  installed)
    cmake --install "$2" --prefix "$scratch/prefix" >/dev/null
    use_prefix "$scratch/prefix"
    ;;
  archive)
    cpack --config "$2/CPackConfig.cmake" -B "$scratch/packed"
    tar -C "$scratch" -xf "$scratch"/packed/*.tar.gz
    use_prefix "$scratch"/phi-kernels-*
    (cd "$scratch/moved/include" && find phi -name '*.h' -print0 | xargs -0 -P "$(nproc)" -n 1 "${CXX:-g++}" -std=c++20 -fsyntax-only -I. -x c++ -w)
    rm -r "$scratch"/{source,build}
    build "$root/examples" "-DCMAKE_PREFIX_PATH=$scratch/moved"
    "$scratch/build/runtime/phi_runtime"
    "$scratch/moved/bin/phi-ops" --plugin "$scratch/build/plugin/libphi_example_plugin.so" time 'max_pool2d x=float32[1,8,64,64]'
    ;;
  symbols)
    nm --dynamic --defined-only --demangle --format=just-symbols "$2/phi/libphi_kernels.so" |
      grep -vE '^(typeinfo|vtable).* for phi::v1::' | sed -E 's/\[abi:cxx11\]//; s/\(.*//' | LC_ALL=C sort -u | diff "$here/exported_symbols.txt" -
    ;;
  fetched)
    build "$here/consumer" "-DPHI_GIT_URL=file://$root" "-DPHI_GIT_TAG=$(git -C "$root" rev-parse HEAD)" "${@:2}"
    "$scratch/build/application"
    if nm --dynamic --defined-only "$scratch/build/libframework.so" | grep -E 'phi_call|GlobalRegistry'; then
      echo "the framework exports the static library" >&2 && exit 1
    fi
    ;;
  pip)
    # Installing from a git URL builds this wheel, and then installs it.
    "$2" -m pip wheel --quiet --wheel-dir "$scratch" "git+file://$root"
    "$2" -m pip install --quiet --target "$scratch/installed" "$scratch"/phi_kernels-*.whl
    cd "$scratch"
    PYTHONPATH=installed "$2" -m pytest -q -p no:cacheprovider "$root/tests/python/test_binding.py"
    ;;
  *) sed -n '2,7s/^# //p' "$0" >&2 && exit 2 ;;
esac

# What the other scripts share. It is sourced, and moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The Python that the package is built for: $PYTHON, that of scripts/python-env, or the usual one.
python_env=$PWD/build/python-env
python=${PYTHON:-$python_env/bin/python}
[[ -v PYTHON || -x $python ]] || python=python3
python=$(command -v "$python" || true)

python_has() { [[ $python ]] && "$python" -c "import $1" &>/dev/null; }

# Whether the compiler finds a header, or the shell a command.
have() {
  case $1 in
    /*) [[ -e $1 ]] ;;
    *.h | *.hpp) echo "#if !__has_include(<$1>)
#error
#endif" | "${CXX:-c++}" -x c++ -E - &>/dev/null ;;
    *) command -v "$1" &>/dev/null ;;
  esac
}

# need WHAT=PACKAGE...: installs with apt the packages whose header or command is missing.
# Looking for the thing itself matters: Debian's Boost packages conflict with each other.
need() {
  local missing=() as_root=() pair
  for pair in "$@"; do have "${pair%=*}" || missing+=("${pair#*=}"); done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! have apt-get || ! have "${as_root[0]:-env}"; then
    echo "Missing, by their Debian names: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing with apt: ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

need_for_build() {
  need "${CXX:-c++}=g++" cmake=cmake ninja=ninja-build
  need boost/icl/interval_set.hpp=libboost-dev nlohmann/json.hpp=nlohmann-json3-dev \
    fmt/format.h=libfmt-dev CLI/CLI.hpp=libcli11-dev doctest/doctest.h=doctest-dev
}

configure() { cmake --preset "$1" --log-level=WARNING ${python:+"-DPython_EXECUTABLE=$python"} >&2; }

# build PRESET [TARGET...]: its output goes to standard error.
build() {
  local preset=$1
  shift
  configure "$preset"
  cmake --build --preset "$preset" ${1:+--target "$@"} >&2
}

# Shared by the scripts in this folder: what they need, and how it gets installed.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(build-essential cmake liblld-19-dev llvm-19-dev)
test_packages=(check clang-19 dpkg-dev file gcc-aarch64-linux-gnu git graphviz libc6-dev-arm64-cross
               libdlpack-dev libopenmpi-dev man-db openmpi-bin pkg-config python3-dev python3-venv
               qemu-user
               # For exported C, on a Cortex-M4 and as WebAssembly:
               gcc-arm-none-eabi libclang-rt-19-dev-wasm32 libnewlib-arm-none-eabi lld-19
               qemu-system-arm wasi-libc)
lint_packages=(clang-format-19 clang-tidy-19)

jobs=$(nproc)
venv=${POLC_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/polc/venv}

heading() {
    printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# Installs those of the Debian packages that are missing. Nothing else here uses sudo.
install_packages() {
    local package missing=() sudo=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu. Going on as if it had the likes of: $*" >&2
        return
    fi
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    heading "Installing ${missing[*]}"
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get -qq update
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Fills the virtual environment, unless it already has these requirements.
install_python_packages() {
    cat requirements-*.txt | cmp -s - "$venv/requirements.txt" && return
    heading "Installing requirements-dev.txt into $venv"
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r requirements-dev.txt
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps -r requirements-no-deps.txt
    cat requirements-*.txt >"$venv/requirements.txt"
}

#!/usr/bin/env bash
# Runs `doctor` and the reference cases with MindSpore's aarch64 wheel, under qemu on another CPU.
#
#   scripts/aarch64.sh FOLDER [arguments of `shardcase run`]
#
# It needs Debian's or Ubuntu's qemu-user-static and mmdebstrap. FOLDER gets about 3 GB: a small
# Debian for arm64, and the wheels. A second run reuses them.
set -euo pipefail
folder=$(realpath -m "${1:?name a folder for the arm64 system}")
shift
cd "$(dirname "$0")/.."
shardcase=${SHARDCASE:-.venv/bin/shardcase}

if [ ! -e "$folder/python" ]; then
  mkdir -p "$folder"
  [ -d "$folder/root" ] ||
    mmdebstrap --arch=arm64 --variant=extract --include=python3.11,libstdc++6,libgomp1 \
      bookworm "$folder/root"
  python3 -m pip install --quiet --no-compile --upgrade --target "$folder/packages" \
    --python-version 3.11 --platform manylinux2014_aarch64 --only-binary :all: \
    "mindspore==${MINDSPORE:-2.10.0}" 'numpy<2'
  # With `-0`, Python takes this wrapper for its own executable, so workers start through it too.
  cat > "$folder/python" << 'WRAPPER'
#!/bin/sh
here=$(dirname "$0")
export PYTHONHOME="$here/root/usr" PYTHONPATH="$here/packages"
exec qemu-aarch64-static -L "$here/root" -0 "$0" "$here/root/usr/bin/python3.11" "$@"
WRAPPER
  chmod +x "$folder/python"
fi

"$shardcase" doctor --python "$folder/python"
[ $# -gt 0 ] || set -- cases/reference
"$shardcase" run --no-cache --timeout 3000 --python "$folder/python" "$@"
